"""Treats a known image that comes under another class as a correction."""

import collections
import dataclasses

import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, content_key
from aspil_jax.data.sources.own_images import Example, OwnImages
from aspil_jax.incremental.leave_one_out import same_images
from aspil_jax.photos.relabelling import relabelled, without_sums_of
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import bulleted, note, plural


def corrected(previous: TaskSnapshot, own: OwnImages) -> tuple[TaskSnapshot, OwnImages]:
    """Returns the model with its corrections, and the images that it has yet to learn.

    A moved image leaves its old class, and is learned anew. If that empties the class, the class
    is renamed or merged instead, which keeps what the network knows of it.
    """
    names, given = previous.class_names, own.train + own.held_out
    moved = [one for one in given if one.is_moved(names)]
    if not moved:
        return previous, own.to_learn(names)
    targets: dict[int, list[str]] = collections.defaultdict(list)
    for one in moved:
        for label in {match.label for match in one.matches if names[match.label] != one.class_name}:
            targets[label].append(one.class_name)
    staying = {
        match.label
        for one in given
        for match in one.matches
        if names[match.label] == one.class_name
    }
    new_names, without_moved = list(names), _without(previous, moved)
    for label, given_as in targets.items():
        has_no_features = previous.is_solved and label not in without_moved.memory.labels
        if has_no_features or (
            label not in staying and _is_emptied(label, previous, without_moved)
        ):
            new_names[label] = max(sorted(set(given_as)), key=given_as.count)
    note(_report(len(moved), targets, names, new_names))
    singly = [one for one in moved if one.is_moved(new_names)]
    return relabelled(_without(previous, singly), new_names, len(moved)), own.to_learn(new_names)


def with_held_out(snapshot: TaskSnapshot, own: OwnImages) -> TaskSnapshot:
    """Returns the snapshot with `own`'s held-out images, for a correction that trains nothing."""
    assert snapshot.held_out_set
    if not own.held_out:
        return snapshot
    held_out, counts, known = snapshot.held_out_set
    added = own.dataset(snapshot.class_names, 0.0).test
    held_out_set = HeldOutSet(
        held_out.joined(added),
        counts + np.bincount(added.labels, minlength=len(counts)),
        known.joined([one.placed.digest for one in own.held_out], added.labels),
    )
    return dataclasses.replace(snapshot, held_out_set=held_out_set)


def _without(snapshot: TaskSnapshot, examples: list[Example]) -> TaskSnapshot:
    assert snapshot.held_out_set
    held_out, counts, known = snapshot.held_out_set
    is_gone = _are_among(held_out, examples)
    held_out_set = HeldOutSet(
        held_out.take(~is_gone),
        counts - np.bincount(held_out.labels[is_gone], minlength=len(counts)),
        known.without([match.digest for one in examples for match in one.matches]),
    )
    memory = snapshot.memory.take(~_are_among(snapshot.memory, examples))
    # With no exemplar left, the sums are all that is known of a class.
    left = {match.label for one in examples for match in one.matches} & set(memory.labels)
    snapshot = dataclasses.replace(snapshot, memory=memory, held_out_set=held_out_set)
    return without_sums_of(snapshot, left)


def _are_among(kept: LabelledImages, examples: list[Example]) -> np.ndarray:
    """Returns True for each kept image that is one of the examples, under its old class."""
    by_label = collections.defaultdict(list)
    for one in examples:
        for match in one.matches:
            by_label[match.label].append(one.values)
    is_found = np.zeros(len(kept.labels), bool)
    for label, values in by_label.items():
        rows = kept.images[kept.labels == label]
        if rows.dtype != np.uint8:  # an encoder's features are not bit for bit the same again
            places = same_images(np.array(values), rows)
            values = list(rows[places[places >= 0]])
        keys = set(map(content_key, values))
        is_found[kept.labels == label] = [content_key(row) in keys for row in rows]
    return is_found


def _is_emptied(label: int, before: TaskSnapshot, after: TaskSnapshot) -> bool:
    assert after.held_out_set
    known = after.held_out_set.known
    if label in known.labels:
        return False
    # Format 1 did not record which images a class has, so the ones that are kept stand for all.
    is_recorded = label not in dict(known.hashed_names).values()
    return is_recorded or (before.kept_counts[label] > 0 and not after.kept_counts[label])


def _report(
    moved: int, targets: dict[int, list[str]], names: list[str], new_names: list[str]
) -> str:
    lines = [
        f"{count} from {names[label]} to {target}"
        for label in sorted(targets)
        for target, count in collections.Counter(targets[label]).items()
    ]
    lines += [f"{name} is left empty, and is dropped" for name in names if name not in new_names]
    return f"Moved {plural(moved, 'known image')} to another class:{bulleted(lines)}"
