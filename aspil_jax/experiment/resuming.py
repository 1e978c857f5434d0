"""Finds how far a workdir's run has got, and whether a config may resume it."""

import contextlib
from collections.abc import Iterator

from ml_collections import ConfigDict

from aspil_jax.config import plugin_digests
from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.experiment.process_checks import require_same_config
from aspil_jax.report.publish import publish_if_behind
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, PLUGINS_FILE, Workdir
from aspil_jax.system import processes


def config_to_run(given: ConfigDict, folder: Workdir) -> ConfigDict:
    """Returns the checked config, with the recipe under which the workdir's run began."""
    checked = resolve(given)
    require_same_config(checked)
    if not checked.data.task_sizes:
        raise InputError(
            "This config has no tasks. Use `aspil learn --workdir=DIR --data=DIR`, or set "
            "data.dir and data.task_sizes to divide one folder's classes into tasks."
        )
    config = with_overrides(checked, processes.on_first(lambda: folder.overrides_as_begun(checked)))
    processes.on_first(lambda: folder.require_compatible(config))
    return config


def is_finished(config: ConfigDict, folder: Workdir) -> bool:
    done = max(processes.on_first(folder.checkpoints.revisions), default=0)
    return done >= len(config.data.task_sizes)


@contextlib.contextmanager
def locked_workdir(
    folder: Workdir, config: ConfigDict, will_train: bool
) -> Iterator[TaskSnapshot | None]:
    """Locks the workdir, brings its files up to date, and yields its last snapshot, if any."""
    with contextlib.ExitStack() as held:

        def lock_and_read() -> TaskSnapshot | None:
            held.enter_context(folder.writing())
            folder.require_compatible(config)  # another writer may have come and gone meanwhile
            snapshot = folder.snapshot() if folder.checkpoints.revisions() else None
            if snapshot:
                publish_if_behind(folder, snapshot)
            if will_train:
                folder.write_json(CONFIG_FILE, config.to_dict())
                if digests := plugin_digests.used_by(config):
                    folder.write_json(PLUGINS_FILE, digests)
            return snapshot

        yield processes.on_first(lock_and_read)
