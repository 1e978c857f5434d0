"""Renames, merges and forgets a saved model's classes or images. Each edit is one revision."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from aspil_jax.config.values import resolve_stored
from aspil_jax.data.class_names import checked_class_name
from aspil_jax.data.known_images import KnownImages, Use
from aspil_jax.data.splits import Splits
from aspil_jax.errors import InputError
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import HeadSettings, with_penalty
from aspil_jax.incremental.metrics import LEFT_OUT
from aspil_jax.inference.model import Model
from aspil_jax.learners.closed_form import calibrated
from aspil_jax.learners.course import encoding_of
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.photos import given
from aspil_jax.photos.corrections import without, without_empty_classes
from aspil_jax.photos.recognition import recognising
from aspil_jax.photos.relabelling import Edit, relabelled
from aspil_jax.photos.saved_model import saved_model
from aspil_jax.report.publish import publish
from aspil_jax.storage.snapshots import HeadSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import interrupts
from aspil_jax.system.terminal import bulleted

Name = str | int
Target = Name | os.PathLike[str]  # a class, or an image file
Change = Callable[[TaskSnapshot], TaskSnapshot]


def rename(workdir: str | os.PathLike[str], old: Name, new: Name) -> Model:
    """Renames a class, and returns the model."""
    return Model(apply(workdir, renaming(old, new)))


def merge(workdir: str | os.PathLike[str], classes: Name | Iterable[Name], into: Name) -> Model:
    """Makes `classes` one, and returns the model. If a class is named `into`, it joins them."""
    return Model(apply(workdir, merging(classes, into)))


def forget(workdir: str | os.PathLike[str], classes: Target | Iterable[Target]) -> Model:
    """Removes classes or image files, and returns the model. `prune` deletes the older copies."""
    return Model(apply(workdir, forgetting(classes)))


def renaming(old: Name, new: Name) -> Change:
    def change(snapshot: TaskSnapshot) -> TaskSnapshot:
        source, target = _known(old, names := snapshot.class_names), checked_class_name(new)
        if target in names:
            raise InputError(
                f"The model already has a class {target!r}. To make two classes one, use `merge`."
            )
        return relabelled(snapshot, [target if name == source else name for name in names], Edit())

    return change


def merging(classes: Name | Iterable[Name], into: Name) -> Change:
    def change(snapshot: TaskSnapshot) -> TaskSnapshot:
        target, names = checked_class_name(into), snapshot.class_names
        members = {_known(name, names) for name in _listed(classes)} | {target}.intersection(names)
        if len(members) < 2:
            raise InputError("Give two classes or more to merge. To rename one, use `rename`.")
        return relabelled(snapshot, [target if name in members else name for name in names], Edit())

    return change


def forgetting(targets: Target | Iterable[Target]) -> Change:
    def change(snapshot: TaskSnapshot) -> TaskSnapshot:
        listed, names = _listed(targets), snapshot.class_names
        files = [one for one in listed if _is_a_file(one, names)]
        gone = {_known(name, names) for name in listed if name not in files}
        if gone:
            snapshot = relabelled(snapshot, [None if n in gone else n for n in names], Edit())
        return (
            _without_files(snapshot, [Path(str(f)).expanduser() for f in files])
            if files
            else snapshot
        )

    return change


def _without_files(snapshot: TaskSnapshot, files: list[Path]) -> TaskSnapshot:
    splits = Splits([(file, "") for file in files])
    images = given.read(splits, snapshot.reading, None, KnownImages())
    encoding = encoding_of(resolve_stored(snapshot.config), snapshot)
    snapshot = recognising(snapshot, images, given.Values(snapshot.reading, encoding))
    entries, digests = snapshot.known.entries(snapshot.class_names), given.by_digest(images)
    leaving = [entry for entry in entries if entry.use.is_live and entry.origin.digest in digests]
    if unknown := digests.keys() - {entry.origin.digest for entry in leaving}:
        paths = sorted(digests[digest][0].filed.placed.path for digest in unknown)
        raise InputError(f"The model does not hold these images.{bulleted(paths)}")
    gone = set(leaving)
    kept = [entry.without_traces(Use.REMOVED) if entry in gone else entry for entry in entries]
    snapshot = without(snapshot, kept, leaving)
    new_names = without_empty_classes(snapshot, {}, {entry.name for entry in leaving})
    return relabelled(snapshot, new_names, Edit(by_files=True, removed_images=len(digests)))


def apply(workdir: str | os.PathLike[str], change: Change) -> TaskSnapshot:
    """Saves the change as the workdir's next revision, and returns that snapshot."""
    folder = Workdir(workdir)
    folder.require_model()
    with folder.writing():
        previous = saved_model(folder)
        assert previous
        return save_edit(folder, as_next_revision(change(previous), previous))


def as_next_revision(edited: TaskSnapshot, previous: TaskSnapshot) -> TaskSnapshot:
    """Numbers a `relabelled` snapshot, and solves its head again if that is in closed form."""
    assert edited.held_out_set
    held_out_set = edited.held_out_set._replace(
        known=edited.known.with_copies_found(previous.known)
    )
    results = edited.results | {"revision": edited.revision + 1}
    edited = dataclasses.replace(edited, results=results, command="edit", held_out_set=held_out_set)
    if not isinstance(edited, HeadSnapshot) or edited.confusion is not None:
        return edited  # a head with its confusion has only been renamed
    settings = settings_of(edited)
    scored_on = kind if (kind := edited.results["scored_on"]) != LEFT_OUT else "validation"
    head, basis, scale, answered = calibrated(
        settings, edited.memory, held_out_set, scored_on, edited.basis
    )
    scored_on = scored_on if edited.is_of_an_experiment else answered.scored_on
    return dataclasses.replace(
        edited,
        settings=settings,
        solved_head=head,
        basis=basis,
        logit_scale=scale,
        confusion=None if edited.is_of_an_experiment else answered.confusion,
        results=results | {"scored_on": scored_on},
    )


def settings_of(snapshot: HeadSnapshot) -> HeadSettings:
    """Returns what solves the head again. A snapshot that holds its head has only its config."""
    method = declare_method(resolve_stored(snapshot.config))
    assert isinstance(method, SolvedMethod)
    return snapshot.settings or with_penalty(method.head, Distinct.of(snapshot.memory))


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


def _is_a_file(target: object, names: list[str]) -> bool:
    """A class's name comes first, unless a caller has given a path object."""
    if isinstance(target, str) and target and checked_class_name(target) not in names:
        return os.path.isfile(os.path.expanduser(target))
    return isinstance(target, os.PathLike)


def _listed(targets: object) -> list[object]:
    is_one = not isinstance(targets, Iterable) or isinstance(targets, str | bytes)
    if not (listed := [targets] if is_one else list(targets)):  # type: ignore[call-overload]
        raise InputError("Give at least one class.")
    return listed
