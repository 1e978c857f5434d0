"""The two commands that delete snapshots."""

from collections.abc import Sequence

from aspil_jax.cli.arguments import Parser
from aspil_jax.experiment import history
from aspil_jax.system.terminal import plural


def undo(argv: Sequence[str]) -> None:
    parser = Parser("aspil undo", "Deletes the last task, and so returns to the model before it.")
    parser.add_workdir()
    task = history.undo(parser.parse_without_overrides(argv).workdir)
    left = (
        f"The model is again as it was after task {task - 1}." if task > 1 else "No model is left."
    )
    print(f"Undid task {task}. {left}")


def prune(argv: Sequence[str]) -> None:
    parser = Parser("aspil prune", "Deletes old snapshots. The model and its results stay.")
    parser.add_workdir()
    parser.add_argument(
        "--keep", metavar="N", type=int, default=1, help="default: 1; undo needs 2 or more"
    )
    flags = parser.parse_without_overrides(argv)
    deleted = history.prune(flags.workdir, flags.keep)
    print(f"Deleted {plural(len(deleted), 'old snapshot')}.")
