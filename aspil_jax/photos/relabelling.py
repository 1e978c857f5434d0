"""Renames, merges and removes a snapshot's classes. It trains nothing."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, unit_rows
from aspil_jax.data.known_images import Entry, Use
from aspil_jax.errors import InputError
from aspil_jax.incremental.class_table import ClassTable, NewNames
from aspil_jax.models.channels import Declaration
from aspil_jax.models.network import Network
from aspil_jax.models.variables import variable_declarations
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot

ColumnChange = Callable[[np.ndarray], np.ndarray]

_TWIN_ROWS = 0.05  # rows whose difference is under this share of their length count as one


class Edit(NamedTuple):
    """What the results record of a change, beside its classes."""

    by_files: bool = False  # the files caused it, so their old names stand for nothing now
    moved_images: int = 0
    removed_images: int = 0
    reversed: Sequence[str] = ()  # names that no longer follow an earlier edit


def relabelled(snapshot: TaskSnapshot, new_names: NewNames, edit: Edit) -> TaskSnapshot:
    """Returns the snapshot with its classes under `new_names`, and the edit in its results."""
    if not any(new_names):
        raise InputError("A model needs a class. To start anew, choose another --workdir.")
    before = ClassTable.of(snapshot.results)
    table, new_labels = before.edited(new_names)
    classes, memory = len(table.names), _relabelled_images(snapshot.memory, new_labels)
    assert snapshot.held_out_set
    held_out, counts, known = snapshot.held_out_set
    changed = {old: new for old, new in zip(before.names, new_names, strict=True) if old != new}
    entries = _relabelled_entries(known.entries(before.names), changed, edit.by_files)
    hashed = [(name, int(new_labels[label])) for name, label in known.hashed_names]
    known = known._replace(hashed_names=tuple(pair for pair in hashed if pair[1] >= 0))
    held_out_set = HeldOutSet(
        _relabelled_images(held_out, new_labels),
        np.bincount(new_labels + 1, counts, classes + 1)[1:].astype(counts.dtype),
        known.with_entries(entries, table.names),
    )
    recorded = {"after_task": snapshot.task, "classes": changed, **edit._asdict()}
    results = snapshot.results | {
        "class_names": table.names,
        "class_tasks": table.tasks,
        "memory_counts": np.bincount(memory.labels, minlength=classes).tolist(),
        "edits": [*snapshot.results["edits"], recorded | {"reversed": list(edit.reversed)}],
    }
    is_renaming = np.array_equal(new_labels, np.arange(classes)) and not edit.by_files
    if isinstance(snapshot, NetworkSnapshot):
        snapshot = _with_relabelled_rows(snapshot, new_labels, is_renaming)
    return dataclasses.replace(
        snapshot,
        memory=memory,
        held_out_set=held_out_set,
        results=results,
        confusion=snapshot.confusion if is_renaming else None,
    )


def _relabelled_entries(
    entries: list[Entry], changed: Mapping[str, str | None], by_files: bool
) -> list[Entry]:
    """Of a forgotten class's images, only the digests stay. One image has one entry in a class."""
    unique: dict[tuple[int, str | None], Entry] = {}
    for entry in entries:
        name = changed.get(entry.name, entry.name) if entry.name else None
        if entry.name and name is None:
            if by_files and entry.use != Use.REMOVED:
                continue
            entry = entry.without_traces(Use.FORGOTTEN if entry.use.is_live else entry.use)
        if (key := (entry.origin.digest, name)) not in unique or entry.use < unique[key].use:
            unique[key] = entry._replace(name=name)
    return list(unique.values())


def _with_relabelled_rows(
    snapshot: NetworkSnapshot, new_labels: np.ndarray, is_renaming: bool
) -> NetworkSnapshot:
    """The members of a merged class keep their rows of the head, whose probabilities add up."""
    rows = new_labels if snapshot.row_labels is None else new_labels[snapshot.row_labels]
    snapshot = _with_rows(snapshot, lambda array: array[..., : len(rows)][..., rows >= 0])
    rows = rows[rows >= 0]
    return dataclasses.replace(
        snapshot,
        exemplar_values=snapshot.exemplar_values if is_renaming else None,
        row_labels=None if np.array_equal(rows, np.arange(new_labels.max() + 1)) else rows,
    )


def with_one_row_a_class(snapshot: NetworkSnapshot) -> NetworkSnapshot:
    """Returns the snapshot with each merged class's rows made one, as training needs them."""
    if (labels := snapshot.row_labels) is None:
        return snapshot
    members = [np.flatnonzero(labels == label) for label in range(len(snapshot.class_names))]

    def joined(array: np.ndarray) -> np.ndarray:
        return np.stack([_one_row(array[..., rows]) for rows in members], -1)

    def added(array: np.ndarray) -> np.ndarray:
        # If one member's sums were cleared, the others' alone would misplace the class.
        is_kept = np.count_nonzero(np.atleast_2d(array), axis=0) > 0
        return np.stack([array[..., rows].sum(-1) * is_kept[rows].all() for rows in members], -1)

    snapshot = _with_rows(snapshot, joined, added)
    means = None if snapshot.class_means is None else unit_rows(snapshot.class_means)
    return dataclasses.replace(snapshot, class_means=means, row_labels=None)


def without_sums_of(snapshot: NetworkSnapshot, labels: Collection[int]) -> NetworkSnapshot:
    """Clears what the head has summed over the images of these classes."""
    rows = snapshot.row_labels
    rows = np.arange(len(snapshot.class_names)) if rows is None else rows
    is_kept = ~np.isin(rows, list(labels))
    return _with_rows(snapshot, lambda array: array, lambda sums: sums[..., : len(rows)] * is_kept)


def _one_row(members: np.ndarray) -> np.ndarray:
    """Returns the shortest row that scores each member's own direction as that member does.

    That is the sum of unrelated rows, and the mean of alike ones. Biases are averaged.
    """
    if members.ndim == 1 or members.shape[1] == 1:
        return members.mean(-1)
    rows = members.reshape(-1, members.shape[-1])
    shortest = np.linalg.lstsq(rows.T, np.square(rows).sum(0), rcond=_TWIN_ROWS)[0]
    return shortest.reshape(members.shape[:-1])


def _with_rows(
    snapshot: NetworkSnapshot, change: ColumnChange, of_statistics: ColumnChange | None = None
) -> NetworkSnapshot:
    """Applies `change` to the head and the class means, each with the classes on its last axis.

    `of_statistics` takes its place for the sums that a head keeps of each class's images.
    """

    def in_head(change: ColumnChange, array: np.ndarray, declared: Declaration) -> np.ndarray:
        if not declared.by_class:
            return array
        rows, padded = change(array), np.zeros_like(array)
        padded[..., : rows.shape[-1]] = rows
        return padded

    declarations = variable_declarations(Network(snapshot.architecture))
    means = snapshot.class_means
    changes = {"params": change, "batch_stats": of_statistics or change}
    return dataclasses.replace(
        snapshot,
        variables={
            name: jax.tree.map(functools.partial(in_head, changes[name]), tree, declarations[name])
            for name, tree in snapshot.variables.items()
        },
        class_means=None if means is None else np.ascontiguousarray(change(means.T).T),
    )


def _relabelled_images(images: LabelledImages, new_labels: np.ndarray) -> LabelledImages:
    """The members of a merged class take turns, so that any prefix of it still covers them all."""
    labels = new_labels[images.labels]
    order = np.lexsort((images.places_in_class(), labels))
    return LabelledImages(images.images, labels).take(order[labels[order] >= 0])
