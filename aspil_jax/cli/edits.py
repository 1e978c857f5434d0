"""The commands that change a model's classes. None needs the old images, and `undo` undoes each."""

from argparse import Namespace

from aspil_jax.photos import edits
from aspil_jax.report.text import edit_in_words
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot
from aspil_jax.system.terminal import plural, printable


def rename(flags: Namespace) -> None:
    _apply(flags.workdir, edits.renaming(*flags.names))


def merge(flags: Namespace) -> None:
    if isinstance(_apply(flags.workdir, edits.merging(flags.names, flags.into)), NetworkSnapshot):
        print(
            "The network is not retrained: the class has the sum of its members' probabilities "
            "until the next `learn`."
        )


def forget(flags: Namespace) -> None:
    snapshot = _apply(flags.workdir, edits.forgetting(flags.names))
    if isinstance(snapshot, NetworkSnapshot) or snapshot.config.get("ranpac", {}).get("adapter"):
        print(
            "The model no longer keeps these images, but the network's "
            "weights still hold what they learned from them."
        )
    print("Older snapshots keep what was forgotten for `undo`, until you run `aspil prune`.")


def _apply(workdir: str, change: edits.Change) -> TaskSnapshot:
    before = []

    def watched(saved: TaskSnapshot) -> TaskSnapshot:
        before.extend(saved.results["edits"])
        return change(saved)

    snapshot = edits.apply(workdir, watched)
    made = ", ".join(map(edit_in_words, snapshot.results["edits"][len(before) :]))
    classes = plural(len(snapshot.class_names), "class", "classes")
    print(f"{printable(made)}. The model has {classes}.")
    return snapshot
