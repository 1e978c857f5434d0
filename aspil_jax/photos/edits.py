"""Renames, merges and forgets a saved model's classes. Each edit is one revision."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Iterable

from aspil_jax.data.class_names import checked_class_name
from aspil_jax.errors import InputError
from aspil_jax.incremental import metrics
from aspil_jax.incremental.class_table import NewNames
from aspil_jax.inference.model import Model
from aspil_jax.photos.relabelling import relabelled
from aspil_jax.photos.saved_model import saved_model
from aspil_jax.photos.solving import solved_again
from aspil_jax.report.publish import publish
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import interrupts

Name = str | int
Edit = Callable[[list[str]], NewNames]  # from the model's class names to their new ones


def rename(workdir: str | os.PathLike[str], old: Name, new: Name) -> Model:
    """Renames a class, and returns the model."""
    return Model(apply(workdir, renaming(old, new)))


def merge(workdir: str | os.PathLike[str], classes: Name | Iterable[Name], into: Name) -> Model:
    """Makes `classes` one, and returns the model. If a class is named `into`, it joins them."""
    return Model(apply(workdir, merging(classes, into)))


def forget(workdir: str | os.PathLike[str], classes: Name | Iterable[Name]) -> Model:
    """Removes `classes`, and returns the model. Older snapshots hold their images until `prune`."""
    return Model(apply(workdir, forgetting(classes)))


def renaming(old: Name, new: Name) -> Edit:
    def edit(names: list[str]) -> NewNames:
        source, target = _known(old, names), checked_class_name(new)
        if target in names:
            raise InputError(
                f"The model already has a class {target!r}. To make two classes one, use `merge`."
            )
        return [target if name == source else name for name in names]

    return edit


def merging(classes: Name | Iterable[Name], into: Name) -> Edit:
    def edit(names: list[str]) -> NewNames:
        target = checked_class_name(into)
        members = _all_known(classes, names) | {target}.intersection(names)
        if len(members) < 2:
            raise InputError("Give two classes or more to merge. To rename one, use `rename`.")
        return [target if name in members else name for name in names]

    return edit


def forgetting(classes: Name | Iterable[Name]) -> Edit:
    def edit(names: list[str]) -> NewNames:
        if len(gone := _all_known(classes, names)) == len(names):
            raise InputError("A model needs a class. To start anew, choose another --workdir.")
        return [None if name in gone else name for name in names]

    return edit


def apply(workdir: str | os.PathLike[str], edit: Edit) -> TaskSnapshot:
    """Saves the edit as the workdir's next revision, and returns that snapshot."""
    folder = Workdir(workdir)
    folder.require_model()
    with folder.writing():
        previous = saved_model(folder)
        assert previous
        return save_edit(folder, as_next_revision(relabelled(previous, edit(previous.class_names))))


def as_next_revision(edited: TaskSnapshot) -> TaskSnapshot:
    """Numbers a `relabelled` snapshot, and solves its head again if that is in closed form."""
    results = edited.results | {"revision": edited.revision + 1}
    snapshot = dataclasses.replace(edited, results=results, command="edit")
    if snapshot.is_solved and snapshot.confusion is None:  # else only names have changed
        solution, classes = solved_again(snapshot), len(snapshot.class_names)
        snapshot = dataclasses.replace(snapshot, variables=solution.variables, row_labels=None)
        if results["scored_on"] == metrics.LEFT_OUT:
            predicted, labels = solution.left_out_logits.argmax(1), solution.left_out.labels
            confusion = metrics.confusion(predicted, labels, classes)
            snapshot = dataclasses.replace(snapshot, confusion=confusion)
    return snapshot


def save_edit(folder: Workdir, snapshot: TaskSnapshot) -> TaskSnapshot:
    """Saves and returns an edit's snapshot. The caller holds the folder's lock."""
    interrupts.finish_regardless()
    folder.checkpoints.save_task(snapshot)
    publish(folder, snapshot)
    return snapshot


def _known(given: object, names: list[str]) -> str:
    if (name := checked_class_name(given)) not in names:
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`aspil classes` lists them."
        raise InputError(f"The model has no class {name!r}. {hint}")
    return name


def _all_known(given: Name | Iterable[Name], names: list[str]) -> set[str]:
    several = (
        given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    )
    if not (chosen := {_known(name, names) for name in several}):
        raise InputError("Give at least one class.")
    return chosen
