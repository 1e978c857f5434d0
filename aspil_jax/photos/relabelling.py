"""Renames, merges and removes a snapshot's classes. It trains nothing."""

import dataclasses
import functools
from collections.abc import Callable, Collection

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, unit_rows
from aspil_jax.incremental.class_table import ClassTable, NewNames
from aspil_jax.models.channels import Declaration
from aspil_jax.models.network import Network
from aspil_jax.models.variables import channel_layout
from aspil_jax.storage.snapshots import TaskSnapshot

Change = Callable[[np.ndarray], np.ndarray]

_TWIN_ROWS = 0.05  # rows whose difference is under this share of their length count as one


def relabelled(snapshot: TaskSnapshot, new_names: NewNames, moved_images: int = 0) -> TaskSnapshot:
    """Returns the snapshot with its classes under `new_names`, and the edit in its results.

    The members of a merged class keep their rows of the head, whose probabilities then add up.
    """
    before = ClassTable.of(snapshot.results)
    table, new_labels = before.edited(new_names)
    rows = new_labels if snapshot.row_labels is None else new_labels[snapshot.row_labels]
    snapshot = _with_rows(snapshot, lambda array: array[..., : len(rows)][..., rows >= 0])
    rows, classes = rows[rows >= 0], len(table.names)
    memory = _relabelled_images(snapshot.memory, new_labels)
    assert snapshot.held_out_set
    held_out, counts, known = snapshot.held_out_set
    held_out_set = HeldOutSet(
        _relabelled_images(held_out, new_labels),
        np.bincount(new_labels + 1, counts, classes + 1)[1:].astype(counts.dtype),
        known.relabelled(new_labels),
    )
    changed = {old: new for old, new in zip(before.names, new_names, strict=True) if old != new}
    edit = {"after_task": snapshot.task, "classes": changed, "moved_images": moved_images}
    results = snapshot.results | {
        "class_names": table.names,
        "class_tasks": table.tasks,
        "memory_counts": np.bincount(memory.labels, minlength=classes).tolist(),
        "edits": [*snapshot.results["edits"], edit],
    }
    is_renaming = np.array_equal(new_labels, np.arange(classes)) and not moved_images
    return dataclasses.replace(
        snapshot,
        memory=memory,
        held_out_set=held_out_set,
        results=results,
        confusion=snapshot.confusion if is_renaming else None,
        exemplar_values=snapshot.exemplar_values if is_renaming else None,
        row_labels=None if np.array_equal(rows, np.arange(classes)) else rows,
    )


def with_one_row_a_class(snapshot: TaskSnapshot) -> TaskSnapshot:
    """Returns the snapshot with each merged class's rows made one, as training needs them."""
    if (labels := snapshot.row_labels) is None:
        return snapshot
    members = [np.flatnonzero(labels == label) for label in range(len(snapshot.class_names))]

    def joined(array: np.ndarray) -> np.ndarray:
        return np.stack([_one_row(array[..., rows]) for rows in members], -1)

    def added(array: np.ndarray) -> np.ndarray:
        return np.stack([array[..., rows].sum(-1) for rows in members], -1)

    snapshot = _with_rows(snapshot, joined, added)
    means = None if snapshot.class_means is None else unit_rows(snapshot.class_means)
    return dataclasses.replace(snapshot, class_means=means, row_labels=None)


def without_sums_of(snapshot: TaskSnapshot, labels: Collection[int]) -> TaskSnapshot:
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
    snapshot: TaskSnapshot, change: Change, of_statistics: Change | None = None
) -> TaskSnapshot:
    """Applies `change` to the head and the class means, each with the classes on its last axis.

    `of_statistics` takes its place for the sums that a head keeps of each class's images.
    """

    def in_head(change: Change, array: np.ndarray, declared: Declaration) -> np.ndarray:
        if not declared.by_class:
            return array
        rows, padded = change(array), np.zeros_like(array)
        padded[..., : rows.shape[-1]] = rows
        return padded

    layout, means = channel_layout(Network(snapshot.architecture)), snapshot.class_means
    changes = {"params": change, "batch_stats": of_statistics or change}
    return dataclasses.replace(
        snapshot,
        variables={
            name: jax.tree.map(functools.partial(in_head, changes[name]), tree, layout[name])
            for name, tree in snapshot.variables.items()
        },
        class_means=None if means is None else np.ascontiguousarray(change(means.T).T),
    )


def _relabelled_images(images: LabelledImages, new_labels: np.ndarray) -> LabelledImages:
    """The members of a merged class take turns, so that any prefix of it still covers them all."""
    labels = new_labels[images.labels]
    order = np.lexsort((images.places_in_class(), labels))
    return LabelledImages(images.images, labels).take(order[labels[order] >= 0])
