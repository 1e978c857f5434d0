"""Steps back and forward over a workdir's revisions, and deletes old ones."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from aspil_jax.config.field_kinds import is_whole
from aspil_jax.errors import InputError
from aspil_jax.report.publish import publish, publish_if_behind
from aspil_jax.report.text import latest_change
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CURVE_FILE, RESULTS_FILE, Workdir
from aspil_jax.system import interrupts
from aspil_jax.system.terminal import note


class Undone(NamedTuple):
    task: int
    now: TaskSnapshot | None  # the model that is left
    was_finished: bool


def undo(workdir: str | os.PathLike[str]) -> int:
    """Steps back over the last task or edit, which `redo` takes back, and returns its task number.

    If a `learn` did not finish, its unfinished task counts as the last one.
    """
    return step_back(Workdir(workdir)).task


def redo(workdir: str | os.PathLike[str]) -> int:
    """Takes back the last `undo`, and returns the number of the model's last task."""
    return step_forward(Workdir(workdir)).task


def prune(workdir: str | os.PathLike[str], keep: int = 1) -> list[int]:
    """Deletes all but the newest `keep` snapshots, and returns the deleted ones' task numbers.

    It also deletes whatever was undone, which `redo` then cannot bring back.
    """
    return delete_old(Workdir(workdir), keep)[0]


def step_back(folder: Workdir) -> Undone:
    folder.require_model()
    with _writing(folder):
        *earlier, last = folder.require_model()
        checkpoints = folder.checkpoints
        if checkpoints.is_claimed((task := checkpoints.task_of(last)) + 1):
            now = folder.snapshot()
            interrupts.finish_regardless()
            checkpoints.discard_rolling()
            return Undone(task + 1, now, was_finished=False)
        if last > 1 and last - 1 not in earlier:
            before = f"task {task - 1}'s snapshot" if last == task else "the snapshot before it"
            raise InputError(f"Cannot undo the last change: {before} was pruned.")
        previous = checkpoints.load_task(last - 1) if last > 1 else None
        interrupts.finish_regardless()
        # The files go back first: results that are newer than every snapshot mean that one is lost.
        if previous:
            checkpoints.keep_head_of(previous)
            publish(folder, previous)
        else:
            for name in (RESULTS_FILE, CURVE_FILE):
                (folder.path / name).unlink(missing_ok=True)
        checkpoints.discard_rolling()
        checkpoints.set_aside(last)
    return Undone(min(task, previous.task + 1) if previous else 1, previous, was_finished=True)


def step_forward(folder: Workdir) -> TaskSnapshot:
    _require_snapshots(folder)
    with _writing(folder):
        if not (undone := folder.checkpoints.load_undone()):
            raise InputError(
                f"There is nothing to redo in {folder.path}, whose last change is "
                f"{latest_change(folder.snapshot().results)}. A new task, an edit or `prune` ends "
                "the chance to redo."
            )
        snapshot, name = undone
        interrupts.finish_regardless()
        folder.checkpoints.discard_rolling()
        folder.checkpoints.keep_head_of(snapshot)
        folder.checkpoints.take_back(name, snapshot.revision)
        publish(folder, snapshot)
    return snapshot


def delete_old(folder: Workdir, keep: int) -> tuple[list[int], int]:
    """Returns the tasks of the old snapshots that it deleted, and the count of undone ones."""
    if not is_whole(keep) or keep < 1:
        raise InputError(f"Keep 1 snapshot or more, not {keep!r}.")
    folder.require_model()  # with none, an undone one is all that there is
    with _writing(folder):
        checkpoints, revisions = folder.checkpoints, folder.require_model()
        publish_if_behind(folder, newest := folder.snapshot())  # if it is damaged, the others stay
        deleted = list(map(checkpoints.task_of, revisions[:-keep])), checkpoints.count_undone()
        later = newest.results["edits"][
            len(checkpoints.results_of(revisions[-keep:][0])["edits"]) :
        ]
        interrupts.finish_regardless()
        checkpoints.prune(revisions[:-keep], newest)
    if any(edit["removed_images"] or None in edit["classes"].values() for edit in later):
        note("An older snapshot that is kept still holds what was forgotten. --keep=1 deletes it.")
    return deleted


def _require_snapshots(folder: Workdir) -> None:
    if not folder.checkpoints.count_undone():
        folder.require_model()


@contextlib.contextmanager
def _writing(folder: Workdir) -> Iterator[None]:
    with folder.writing():
        folder.require_nothing_missing()
        yield
