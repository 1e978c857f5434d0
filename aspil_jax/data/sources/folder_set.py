"""An experiment's class folders or list, decoded and divided into training and held-out images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data import copies
from aspil_jax.data.class_names import warn_of_lookalikes
from aspil_jax.data.decoded_cache import Content, cached, is_large, stamp_of, uncached
from aspil_jax.data.decoding import pixels_of
from aspil_jax.data.disk_images import part_of
from aspil_jax.data.filed_images import require_training_images
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.known_images import ImageHash
from aspil_jax.data.labelled import labelled
from aspil_jax.data.layouts import FORMAT_1_LAYOUT
from aspil_jax.data.pixels import Reading
from aspil_jax.errors import InputError


class Example(NamedTuple):
    class_name: str
    order: int  # a hash, so that file names do not matter
    placed: copies.Placed
    row: int  # among the decoded images


def load(data: ConfigDict) -> Dataset:
    """Returns the class folders or the list in `data.dir` as a whole data set.

    A class with no held-out images has `validation_share` of its photos held out, with any copies.
    """
    reading, is_format_1 = Reading.of(data), data.layout == FORMAT_1_LAYOUT
    splits = labelled(data.dir, None, (), data.layout, data.path_column, data.label_column)
    if not splits.train:
        raise InputError(f"The data has {splits.scored_on} images, but no training images.")
    listed = [
        (file, name, n)
        for n, part in enumerate((splits.train, splits.held_out))
        for file, name in part
    ]
    images = _decoded(Path(data.dir), [Path(str(file)) for file, _, _ in listed], reading)
    parts: list[list[Example]] = [[], []]
    for row, ((file, name, split), pixels) in enumerate(zip(listed, images, strict=True)):
        placed = copies.Placed((hashed := ImageHash(pixels)).digest, name, split, str(file))
        parts[split].append(Example(name, hashed.with_name(name), placed, row))
    parts = [sorted(part, key=lambda one: one[:2]) for part in parts]
    if is_format_1:
        trained = {one.order for one in parts[0]}
        parts[1] = [one for one in parts[1] if one.order not in trained]
    else:
        parts = _without_misplaced_copies(*parts)
    names = tuple(sorted({one.class_name for one in parts[0]}))
    require_training_images({one.class_name for one in parts[1]}, names, splits.scored_on)
    warn_of_lookalikes((), names)
    label_of = {name: label for label, name in enumerate(names)}
    train, held_out = (
        LabelledImages(
            part_of(images, np.array([one.row for one in part], int)),
            np.array([label_of[one.class_name] for one in part], np.int32),
        )
        for part in parts
    )
    is_held = np.zeros(len(train.labels), bool)
    for label in np.setdiff1d(train.labels, held_out.labels) if data.validation_share else ():
        photos = np.arange(np.sum(members := train.labels == label))
        if not is_format_1:
            first = copies.first_copies(train.take(members).images)
            photos = np.unique_inverse(first).inverse_indices
        count = np.round(data.validation_share * (photos.max() + 1))
        is_held[members] = photos < min(count, photos.max())
    scored_on = "validation" if is_held.any() else splits.scored_on
    return Dataset(train.take(~is_held), held_out.joined(train.take(is_held)), names, scored_on)


def _decoded(location: Path, files: list[Path], reading: Reading) -> np.ndarray:
    """Returns the files' pixels. A copy of a user's own images is kept only if they are many."""

    def content() -> Content:
        return Content(len(files), pixels_of(files, len(files), reading))

    if is_large(len(files), reading):
        return cached(location, reading, stamp_of(files), content).images
    return uncached(reading, content()).images


def _without_misplaced_copies(train: list[Example], held_out: list[Example]) -> list[list[Example]]:
    copies.warn_of_misplaced_copies(placed := [one.placed for one in train + held_out])
    unclear, trained = copies.under_two_classes(placed), {one.placed.digest for one in train}
    has_others = {one.class_name for one in train if one.placed.digest not in unclear}
    unscored = unclear | trained
    return [
        [
            one
            for one in train
            if one.placed.digest not in unclear or one.class_name not in has_others
        ],
        [one for one in held_out if one.placed.digest not in unscored],
    ]
