"""The commands that step over a workdir's snapshots, or delete them."""

from argparse import Namespace

from aspil_jax.photos import history
from aspil_jax.report.text import latest_change
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.terminal import plural


def undo(flags: Namespace) -> None:
    task, now, was_finished = history.step_back(Workdir(flags.workdir))
    state = f"as it was after {latest_change(now.results)}" if now else ""
    if not was_finished:
        print(f"Undid task {task}, which had not finished. The model is still {state}.")
        return
    undone = "the last edit" if now and now.task == task else f"task {task}"
    left = f"The model is again {state}." if now else "No model is left."
    print(f"Undid {undone}. {left} `aspil redo` takes this back.")


def redo(flags: Namespace) -> None:
    snapshot = history.step_forward(Workdir(flags.workdir))
    print(f"Redid {latest_change(snapshot.results)}.")


def prune(flags: Namespace) -> None:
    old, undone = history.delete_old(Workdir(flags.workdir), flags.keep)
    print(f"Deleted {plural(len(old), 'old snapshot')}{f' and {undone:,} undone' * bool(undone)}.")
