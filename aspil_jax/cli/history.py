"""The commands that step over a workdir's snapshots, or delete them."""

from collections.abc import Sequence

from aspil_jax.cli.arguments import Parser
from aspil_jax.experiment import history
from aspil_jax.report.text import latest_change
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.terminal import plural


def undo(argv: Sequence[str]) -> None:
    parser = Parser("aspil undo", "Steps back over the last task or edit. `redo` takes it back.")
    parser.add_workdir()
    task, now, was_finished = history.step_back(
        Workdir(parser.parse_without_overrides(argv).workdir)
    )
    state = f"as it was after {latest_change(now.results)}" if now else ""
    if not was_finished:
        print(f"Undid task {task}, which had not finished. The model is still {state}.")
        return
    undone = "the last edit" if now and now.task == task else f"task {task}"
    left = f"The model is again {state}." if now else "No model is left."
    print(f"Undid {undone}. {left} `aspil redo` takes this back.")


def redo(argv: Sequence[str]) -> None:
    parser = Parser("aspil redo", "Takes back the last undo.")
    parser.add_workdir()
    snapshot = history.step_forward(Workdir(parser.parse_without_overrides(argv).workdir))
    print(f"Redid {latest_change(snapshot.results)}.")


def prune(argv: Sequence[str]) -> None:
    parser = Parser(
        "aspil prune", "Deletes old and undone snapshots. The model and its results stay."
    )
    parser.add_workdir()
    parser.add_argument(
        "--keep", metavar="N", type=int, default=1, help="default: 1; undo needs 2 or more"
    )
    flags = parser.parse_without_overrides(argv)
    old, undone = history.delete_old(Workdir(flags.workdir), flags.keep)
    print(f"Deleted {plural(len(old), 'old snapshot')}{f' and {undone:,} undone' * bool(undone)}.")
