"""Turns the images that a model has yet to learn into its next task."""

import collections
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data import near_copies
from aspil_jax.data.class_names import warn_of_lookalikes
from aspil_jax.data.filed_images import require_training_images
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, keys_of
from aspil_jax.data.known_images import Entry, KnownImages, Use
from aspil_jax.data.photo_groups import grouping, links_of
from aspil_jax.data.tasks import Curriculum
from aspil_jax.incremental.metrics import HELD_OUT, LEFT_OUT
from aspil_jax.photos.filing import Filing, Incoming
from aspil_jax.photos.given import Values
from aspil_jax.storage.snapshots import HeadSnapshot, TaskSnapshot
from aspil_jax.system.terminal import note, plural


def within_cap(filing: Filing, cap: int, held_out_share: float) -> list[Incoming]:
    """Returns the incoming images by class and content, up to `cap` training images a class."""
    incoming = sorted(
        filing.incoming, key=lambda i: (i.name, i.given.at_model_size.with_name(i.name))
    )
    if not cap:
        return incoming
    counts = collections.Counter(
        filing.new_names.get(entry.name, entry.name)
        for entry in filing.kept
        if entry.name and entry.use < Use.VALIDATION
    )
    validated = {one.name for one in incoming if one.given.filed.is_validation}
    validated |= {str(entry.name) for entry in filing.kept if entry.use == Use.VALIDATION}
    taken = []
    for one in incoming:
        counts[one.name] += not one.given.filed.is_validation
        room = cap if one.name in validated else round(cap / (1 - held_out_share))
        if counts[one.name] <= room or one.was_known or one.given.filed.is_validation:
            taken.append(one)
    if left_out := len(incoming) - len(taken):
        note(f"Left out {plural(left_out, 'image')}, since data.train_per_class is {cap}.")
    return taken


def next_task(
    filing: Filing,
    previous: TaskSnapshot | None,
    before: KnownImages,
    values: Values,
    scored_on: str,
    data: ConfigDict,
    held_out_share: float,
) -> Curriculum:
    """Returns the task. `before` has the images that the model knew before this call."""
    incoming, old_names = filing.incoming, previous.class_names if previous else []
    names = [*old_names, *sorted(filing.trained_classes.difference(old_names))]
    require_training_images({one.name for one in incoming}, names, scored_on)
    warn_of_lookalikes(old_names, names[len(old_names) :])
    label_of = {name: label for label, name in enumerate(names)}
    labels = np.array([label_of[one.name] for one in incoming], np.int32)
    images = LabelledImages(values.of([one.given for one in incoming]), labels)
    known = previous.known if previous else KnownImages()
    entries = known.entries(old_names) + [
        e for e in filing.passed_over if not e.name or e.name in label_of
    ]
    for one, key in zip(incoming, keys_of(images.images).tolist(), strict=True):
        use = Use.VALIDATION if one.given.filed.is_validation else Use.TRAINED
        entries.append(Entry(one.given.filed.origin._replace(key=key), one.name, use))
    known = known.with_entries(entries, names).with_copies_found(before)
    uses = known.uses[len(entries) - len(incoming) :]
    if held_out_share:
        uses[_to_hold_out(known, incoming, held_out_share)] = Use.HELD_OUT
    kinds = {HELD_OUT if use == Use.HELD_OUT else scored_on for use in set(uses) - {Use.TRAINED}}
    held_out = images.take(uses != Use.TRAINED)
    counts = np.bincount(held_out.labels, minlength=len(names))
    if previous and (earlier := previous.held_out_set):
        if not isinstance(previous, HeadSnapshot) and Use.TRAINED in uses:  # pixels take room
            earlier = earlier.trimmed(data.kept_validation)
        held_out = earlier.held_out.joined(held_out)
        counts[: len(old_names)] += earlier.held_out_counts
        kinds |= (
            {previous.results["scored_on"]} - {LEFT_OUT} if len(earlier.held_out.labels) else set()
        )
    held_out_set = HeldOutSet(held_out, counts, known)
    sizes = (*(previous.task_sizes if previous else ()), len(names) - len(old_names))
    return Curriculum(
        images.take(uses == Use.TRAINED),
        held_out,
        tuple(names),
        sizes,
        HELD_OUT if len(kinds) > 1 else next(iter(kinds), scored_on),
        first_task=len(sizes),
        held_out_set=held_out_set,
        test_shares=grouping(held_out_set).shares,
    )


def _to_hold_out(known: KnownImages, incoming: Sequence[Incoming], share: float) -> np.ndarray:
    """Chooses `share` of each class's new photos, each with its group, and leaves it one at least.

    A class with validation images needs none. A group that was trained on before cannot test.
    """
    groups, first = (
        near_copies.connected(len(known.labels), links_of(known)),
        len(known.labels) - len(incoming),
    )
    new_groups, labels, uses = groups[first:], known.labels[first:], known.uses[first:]
    seen = {
        *groups[:first][known.uses[:first] <= Use.TRAINED],
        *new_groups[[one.was_known for one in incoming]],
    }
    is_free = (uses == Use.TRAINED) & ~np.isin(labels, known.labels[known.uses == Use.VALIDATION])
    classes_of = collections.defaultdict(set)
    for group, label in zip(new_groups[is_free], labels[is_free], strict=True):
        if group not in seen:
            classes_of[group].add(label)
    left = collections.Counter(label for classes in classes_of.values() for label in classes)
    stop = {label: count - round(share * count) for label, count in left.items()}
    held = []
    for group, classes in classes_of.items():
        if any(left[c] > stop[c] for c in classes) and all(left[c] > 1 for c in classes):
            held.append(group)
            left.subtract(classes)
    return np.isin(new_groups, held) & (uses == Use.TRAINED)
