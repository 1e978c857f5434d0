"""Takes images out of a model, and with them any class that has none left."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, keys_of
from aspil_jax.data.known_images import Entry, Use
from aspil_jax.incremental.class_table import NewNames
from aspil_jax.photos.filing import Filing
from aspil_jax.photos.relabelling import Edit, relabelled, without_sums_of
from aspil_jax.storage.snapshots import HeadSnapshot, NetworkSnapshot, TaskSnapshot

_IN_MEMORY = (Use.UNRECORDED, Use.TRAINED)
_HELD_OUT = (Use.UNRECORDED, Use.HELD_OUT, Use.VALIDATION)


def corrected(snapshot: TaskSnapshot, filing: Filing, is_all: bool, is_edit: bool) -> TaskSnapshot:
    """Returns the model without what leaves it. `is_edit` records an edit in any case."""
    names = snapshot.class_names
    snapshot = without(snapshot, filing.kept, filing.leaving, is_all)
    losing = names if is_all else {entry.name for entry in filing.leaving}
    new_names = without_empty_classes(snapshot, filing.new_names, losing, filing.trained_classes)
    if is_edit or filing.moved or filing.removed or filing.reversed or new_names != names:
        edit = Edit(True, len(filing.moved), filing.removed, filing.reversed)
        return relabelled(snapshot, new_names, edit)
    return snapshot


def without(
    snapshot: TaskSnapshot, kept: Sequence[Entry], leaving: Sequence[Entry], is_all: bool = False
) -> TaskSnapshot:
    """Returns the snapshot with the `kept` entries, and without the `leaving` ones' images.

    With `is_all`, any other image that is not among the `kept` goes too.
    """
    assert snapshot.held_out_set
    names, (held_out, counts, known) = snapshot.class_names, snapshot.held_out_set
    known = known.with_entries(kept, names)
    if is_all:
        known = known._replace(named_digests=known.named_digests[:0], hashed_names=())

    def stays(images: LabelledImages, uses: Collection[Use]) -> np.ndarray:
        if not leaving and not is_all:
            return np.ones(len(images.labels), bool)
        staying = {(entry.origin.key, entry.name) for entry in kept if entry.use in uses}
        gone = {(entry.origin.key, entry.name) for entry in leaving}
        pairs = zip(keys_of(images.images).tolist(), (names[n] for n in images.labels), strict=True)
        return np.array([pair in staying or not (is_all or pair in gone) for pair in pairs], bool)

    is_held, memory = stays(held_out, _HELD_OUT), snapshot.memory
    gone, left = (
        np.bincount(held_out.labels[p], minlength=len(names)) for p in (~is_held, is_held)
    )
    counts = np.where((gone > 0) & (left == 0), 0, counts - gone)
    snapshot = dataclasses.replace(
        snapshot,
        memory=(memory := memory.take(stays(memory, _IN_MEMORY))),
        held_out_set=HeldOutSet(held_out.take(is_held), counts, known),
    )
    if isinstance(snapshot, NetworkSnapshot) and leaving:
        # With no exemplar left, the sums are all that is known of a class.
        losing = {names.index(entry.name) for entry in leaving if entry.name} & set(memory.labels)
        return dataclasses.replace(without_sums_of(snapshot, losing), exemplar_values=None)
    return snapshot


def without_empty_classes(
    snapshot: TaskSnapshot,
    new_names: Mapping[str | None, str | None],
    losing: Collection[str | None],
    refilled: Collection[str] = (),
) -> NewNames:
    """Returns each class's new name, which is None if it is `losing` its last training image."""
    names, known = snapshot.class_names, snapshot.known
    labels = snapshot.memory.labels
    if not isinstance(snapshot, HeadSnapshot):
        unlisted = [label for _, label in known.hashed_names]
        labels = np.r_[known.labels[known.uses < Use.VALIDATION], unlisted].astype(int)
    renamed = [new_names.get(name, name) for name in names]
    filled = {renamed[label] for label in np.unique(labels)}.union(refilled)
    pairs = zip(names, renamed, strict=True)
    return [new if new in filled or old not in losing else None for old, new in pairs]
