"""A run's folder, with its config, its results, and the lock that admits one writer."""

import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from typing import Any

import filelock
from ml_collections import ConfigDict

from aspil_jax.config import plugin_digests
from aspil_jax.config.field_kinds import is_whole
from aspil_jax.config.values import differences, resolve_stored, with_overrides
from aspil_jax.errors import InputError, as_path
from aspil_jax.storage import migrations
from aspil_jax.storage.checkpoints import Checkpoints
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.atomic import replacing
from aspil_jax.system.terminal import bulleted

CONFIG_FILE, RESULTS_FILE, CURVE_FILE = "config.json", "results.json", "accuracy.png"
PLUGINS_FILE = "plugins.json"


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path, "The workdir")
        self.checkpoints = Checkpoints(self.path)

    def stored_config(self) -> ConfigDict:
        """Returns the run's config, without the fields of any plugin that is not loaded."""
        return resolve_stored(self.stored_fields())

    def stored_fields(self) -> dict[str, Any]:
        """Returns the content of `config.json`, checked and brought up to date."""
        file = self.path / CONFIG_FILE
        try:
            stored = json.loads(file.read_bytes())
            if "method" not in stored or "aspil" not in stored:
                raise ValueError("aspil_jax did not write it")
            resolve_stored(current := migrations.current_config(stored))
            return current
        except (OSError, ValueError, TypeError) as error:
            reason = str(getattr(error, "strerror", error)).rstrip(".")
            raise InputError(
                f"Cannot read {file} as a run's config: {reason}. Restore it, or choose another "
                "--workdir."
            ) from error

    def stored_results(self) -> dict[str, Any]:
        return migrations.current_results(json.loads((self.path / RESULTS_FILE).read_bytes()))

    def require_safe_to_write(self, planned_tasks: int = 0) -> None:
        """Raises if any training in this folder would overwrite or lose something."""
        self.checkpoints.require_usable_path()
        self.require_nothing_missing(planned_tasks)

    def require_nothing_missing(self, planned_tasks: int = 0) -> None:
        """Raises if the folder has results whose snapshot is gone.

        A run may go on if that is one of its `planned_tasks`, which it then trains again.
        """
        if not self.checkpoints.revisions():
            for name in (RESULTS_FILE, CURVE_FILE):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds {name} but no snapshot to go on from, so training "
                        "would overwrite it. Move it away, or choose another --workdir."
                    )
        if problem := self._missing_snapshot(planned_tasks):
            raise InputError(f"{problem} Nothing can be changed until then.")

    def overrides_as_begun(self, config: ConfigDict) -> dict[str, str]:
        """Returns the overrides that give `config` the settings of an earlier release's run."""
        self.require_safe_to_write(len(config.data.task_sizes))
        if not self.checkpoints.began_in_an_older_format():
            return {}
        kept = migrations.values_as_begun(self.stored_config(), config)
        overrides = {name: str(value) for name, value in kept.items()}
        begun = with_overrides(config, overrides)
        if changed := differences(begun, config, "in the workdir", "now"):
            warnings.warn(
                "An earlier release began this run, which keeps its own settings. For today's, "
                f"choose another --workdir.{bulleted(changed.values())}",
                stacklevel=2,
            )
        return overrides

    def require_compatible(self, config: ConfigDict) -> None:
        """Raises unless the folder is safe to write and holds no work from another config."""
        self.require_safe_to_write(len(config.data.task_sizes))
        if self.checkpoints.is_empty() and not (self.path / CONFIG_FILE).exists():
            return
        changed = differences(self.stored_config(), config, "in the workdir", "now")
        if changed and not self.checkpoints.is_empty():
            raise InputError(
                f"{self.path} holds a run with another config. Undo these changes to resume it, "
                f"or choose another --workdir.{bulleted(changed.values())}"
            )
        then, now = self.stored_plugins(), plugin_digests.used_by(config)
        stale = [name for name in now if then.get(name, now[name]) != now[name]]
        if stale and not self.checkpoints.is_empty():
            raise InputError(
                f"The plugin code for {' and '.join(stale)} has changed since the run in "
                f"{self.path} began, so its results may be stale. To run it again, move that "
                f"folder away. If the change cannot affect them, delete its {PLUGINS_FILE}."
            )

    def stored_plugins(self) -> dict[str, str]:
        """Returns the digest of each plugin with which the run began."""
        try:
            return dict(json.loads((self.path / PLUGINS_FILE).read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot read {self.path / PLUGINS_FILE}. Restore or delete it."
            ) from error

    def require_model(self) -> list[int]:
        """Returns the revisions that have a snapshot, and raises if there are none."""
        finished = self.checkpoints.revisions()
        if not finished:
            problem = "holds no finished task" if self.path.is_dir() else "is not a folder"
            way_out = ", or run `aspil redo`" if self.checkpoints.count_undone() else ""
            raise InputError(
                f"{self.path} {problem}. Give the workdir of a trained model{way_out}."
            )
        return finished

    def snapshot(self, task: int | None = None) -> TaskSnapshot:
        """Returns the newest snapshot, or that of `task` with any edits before the next task."""
        revisions = self.require_model()
        if problem := self._missing_snapshot():
            warnings.warn(f"{problem} Using the older model for now.", stacklevel=3)
        if task is None:
            return self.checkpoints.load_task(revisions[-1])
        by_task = {self.checkpoints.task_of(revision): revision for revision in revisions}
        if not is_whole(task) or task not in by_task:
            others = ", ".join(map(str, by_task))
            raise InputError(f"{self.path} has no snapshot of task {task!r}; it has {others}.")
        return self.checkpoints.load_task(by_task[task])

    def _missing_snapshot(self, beyond: int = 0) -> str | None:
        """Returns a message if the results are newer than every snapshot. No kill does that."""
        try:
            published = self.stored_results()["revision"]
        except (OSError, ValueError, LookupError, TypeError):  # the next writer remakes it
            return None
        if published <= max([beyond, *self.checkpoints.revisions()]):
            return None
        return (
            f"{self.path} lacks its newest snapshot, checkpoints/tasks/{published}, which "
            f"{RESULTS_FILE} describes. Copy that folder again, or move {RESULTS_FILE} away to go "
            "on from the snapshot before."
        )

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Makes the folder and holds its lock."""
        lock = filelock.FileLock(file := self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(
                f"Another process is writing in {self.path}. Wait for it, or choose another "
                "--workdir. A file system without flock keeps the lock of a killed job: if no job "
                f"is running there on any machine, delete {file} and repeat the command."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot use {self.path} as a workdir: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.path / name) as draft:
            draft.write_text(json.dumps(content, indent=2) + "\n")
