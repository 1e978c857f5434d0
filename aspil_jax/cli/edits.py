"""The commands that change a model's classes. None needs the old images, and `undo` undoes each."""

from collections.abc import Sequence

from aspil_jax.cli.arguments import Parser
from aspil_jax.experiment import edits
from aspil_jax.report.text import edit_in_words
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import plural, printable


def rename(argv: Sequence[str]) -> None:
    parser = _parser("rename", "Renames a class.", "NAME", "the old name, and then the new one")
    flags = parser.parse_without_overrides(argv)
    if len(flags.names) != 2:
        parser.error("Give the old name and the new one")
    _apply(flags.workdir, edits.renaming(*flags.names))


def merge(argv: Sequence[str]) -> None:
    parser = _parser("merge", "Makes several classes one.", "CLASS", "a class to merge")
    parser.add_argument("--into", metavar="NAME", help="a new name, or a class that joins them")
    flags = parser.parse_without_overrides(argv)
    if not flags.into or not flags.names:
        parser.error("Give a name and the classes, as in --into=seat chair stool")
    if not _apply(flags.workdir, edits.merging(flags.names, flags.into)).is_solved:
        print(
            "The network is not retrained: the class has the sum of its members' probabilities "
            "until the next `learn`."
        )


def forget(argv: Sequence[str]) -> None:
    parser = _parser("forget", "Removes classes, with their images.", "CLASS", "a class to remove")
    flags = parser.parse_without_overrides(argv)
    snapshot = _apply(flags.workdir, edits.forgetting(flags.names))
    if not snapshot.is_solved or snapshot.config.get("ranpac", {}).get("adapter"):
        print(
            "The model no longer gives this answer or keeps these images, but the network's "
            "weights still hold what they learned from them."
        )
    print("Older snapshots keep what was forgotten for `undo`, until you run `aspil prune`.")


def _parser(command: str, description: str, metavar: str, meaning: str) -> Parser:
    parser = Parser(
        f"aspil {command}", f"{description}\n\nPut -- before a name that starts with a dash."
    )
    parser.add_names("names", metavar, meaning)
    parser.add_workdir()
    return parser


def _apply(workdir: str, edit: edits.Edit) -> TaskSnapshot:
    snapshot = edits.apply(workdir, edit)
    classes = plural(len(snapshot.class_names), "class", "classes")
    print(f"{printable(edit_in_words(snapshot.results['edits'][-1]))}. The model has {classes}.")
    return snapshot
