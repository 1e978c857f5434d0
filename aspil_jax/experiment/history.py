"""Deletes snapshots: the newest to undo a task, or the old ones to save space."""

import os

from aspil_jax.errors import InputError
from aspil_jax.experiment.publish import publish
from aspil_jax.storage.workdir import CURVE_FILE, RESULTS_FILE, Workdir


def undo(workdir: str | os.PathLike[str]) -> int:
    """Deletes the last task, with the config changes that came with it, and returns its number.

    If a `learn` did not finish, its unfinished task counts as the last one.
    """
    folder = Workdir(workdir)
    folder.require_model()
    with folder.writing():
        *earlier, last = folder.require_model()
        if folder.checkpoints.is_claimed(last + 1):
            folder.checkpoints.discard_rolling()
            return last + 1
        # The files are restored first, so that repeating an interrupted undo undoes only one task.
        if last == 1:
            for name in (RESULTS_FILE, CURVE_FILE):
                (folder.path / name).unlink(missing_ok=True)
        elif last - 1 in earlier:
            publish(folder, folder.snapshot(last - 1))
        else:
            raise InputError(f"Cannot undo task {last}: task {last - 1}'s snapshot was pruned.")
        folder.checkpoints.discard_rolling()
        folder.checkpoints.discard_task(last)
    return last


def prune(workdir: str | os.PathLike[str], keep: int = 1) -> list[int]:
    """Deletes all but the newest `keep` snapshots, and returns the deleted ones' task numbers."""
    if keep < 1:
        raise InputError(f"Keep 1 snapshot or more, not {keep}.")
    folder = Workdir(workdir)
    folder.require_model()
    with folder.writing():
        folder.snapshot()  # if the newest is damaged, the old ones are all there is
        old = folder.require_model()[:-keep]
        for task in old:
            folder.checkpoints.discard_task(task)
    return old
