"""Opens the model that `learn` or an edit is about to change."""

from aspil_jax.errors import InputError
from aspil_jax.report.publish import publish_if_behind
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, Workdir


def saved_model(folder: Workdir) -> TaskSnapshot | None:
    """Returns the folder's last snapshot, or None. Raises if a `train` run there is unfinished.

    The caller holds the folder's lock.
    """
    folder.require_safe_to_write()
    previous = folder.snapshot() if folder.checkpoints.revisions() else None
    if previous:
        publish_if_behind(folder, previous)
    if not folder.checkpoints.is_empty() or (folder.path / CONFIG_FILE).exists():
        done = previous.task if previous else 0
        planned = len(folder.stored_config().data.task_sizes)
        if done < planned and not folder.checkpoints.is_empty():
            raise InputError(
                f"The run in {folder.path} has finished {done} of its {planned} tasks. Finish it "
                "with the command that began it, or choose another --workdir."
            )
    return previous
