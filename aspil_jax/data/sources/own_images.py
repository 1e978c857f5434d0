"""A user's own images, decoded and divided into training and held-out ones."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data import folders
from aspil_jax.data.decoding import Decoder, Source, as_sources, require_room, with_progress
from aspil_jax.data.held_out import digest
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note, plural

Encode = Callable[[np.ndarray], np.ndarray]


class Example(NamedTuple):
    class_name: str
    digest: int
    values: np.ndarray  # its pixels, or an encoder's features


class OwnImages(NamedTuple):
    """A user's decoded images, sorted by class and digest so that file names do not matter."""

    train: list[Example]
    held_out: list[Example]
    scored_on: str

    def without(self, digests: Collection[int]) -> "OwnImages":
        train, held_out = ([one for one in part if one.digest not in digests] for part in self[:2])
        return self._replace(train=train, held_out=held_out)

    def dataset(self, known: Sequence[str], validation_share: float) -> Dataset:
        """Returns the images as a data set, with the new classes numbered after the `known` ones.

        A class with no held-out images has `validation_share` of its training images held out.
        """
        names = (*known, *sorted({one.class_name for one in self.train}.difference(known)))
        if strangers := sorted({one.class_name for one in self.held_out}.difference(names)):
            raise InputError(
                f"These classes have {self.scored_on} images and no training images. Add some, or "
                f"remove the class.{bulleted(strangers)}"
            )
        train, held_out = (self._labelled(part, names) for part in self[:2])
        sizes = np.bincount(train.labels, minlength=len(names))
        wanted = np.minimum(np.round(validation_share * sizes), sizes - 1)
        wanted[held_out.labels] = 0
        moved = train.places_in_class() < wanted[train.labels]
        scored_on = "validation" if moved.any() else self.scored_on
        return Dataset(train.take(~moved), held_out.joined(train.take(moved)), names, scored_on)

    def _labelled(self, examples: list[Example], names: Sequence[str]) -> LabelledImages:
        label_of = {name: label for label, name in enumerate(names)}
        like = self.train[0].values
        return LabelledImages(
            np.array([one.values for one in examples], like.dtype).reshape(-1, *like.shape),
            np.array([label_of[one.class_name] for one in examples], np.int32),
        )


def read(
    images: Any,
    labels: Any,
    shape: tuple[int, ...],
    skip_unreadable: bool | None,
    encode: Encode | None = None,
    known: Collection[int] = (),
) -> OwnImages:
    """Decodes a user's images at `shape`, and drops any held-out image that training has too.

    `images` is a folder of class folders, or else paths or arrays with one of `labels` each. With
    `encode`, each batch of pixels is dropped once it has been encoded. Images whose
    digests are `known` are not encoded, so the caller must drop them.
    """
    train: Sequence[tuple[Source, str]]
    if labels is None and isinstance(images, str | os.PathLike):
        train, held_out, scored_on = folders.class_folders(Path(images).expanduser())
    else:
        train, held_out, scored_on = _paired(as_sources(images), labels), [], "validation"
    if not encode:
        advice = "Divide them into parts, or start a model with"
        require_room(len(train) + len(held_out), shape, advice)
    decoder = Decoder(shape)
    own = OwnImages(
        _decoded(train, decoder, encode, known),
        _decoded(held_out, decoder, encode, known),
        scored_on,
    )
    decoder.report(skip_unreadable)
    if empty := sorted({name for _, name in train} - {one.class_name for one in own.train}):
        raise InputError(f"These classes have no image that can be read.{bulleted(empty)}")
    trained = {one.digest for one in own.train}
    apart = [one for one in own.held_out if one.digest not in trained]
    if copies := len(own.held_out) - len(apart):
        note(f"Not scoring {plural(copies, scored_on + ' image')} that training has too.")
    return own._replace(held_out=apart)


def load(data: ConfigDict) -> Dataset:
    """Returns the class folders in `data.dir` as a whole data set."""
    own = read(data.dir, None, (data.image_size, data.image_size, 3), skip_unreadable=None)
    return own.dataset((), data.validation_share)


def _paired(sources: list[Source], labels: Any) -> list[tuple[Source, str]]:
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(
            "Give a list of labels with the images, or else a folder of class folders."
        )
    values = [
        label.item() if np.shape(label) == () and hasattr(label, "item") else label
        for label in labels
    ]
    if not sources or len(values) != len(sources):
        raise InputError(
            f"Give a label for each image: {len(sources)} images, {len(values)} labels."
        )
    for value in values:
        if not isinstance(value, str | int) or value == "":
            raise InputError(f"A label must be a class name or a whole number, not {value!r}.")
    return list(zip(sources, map(folders.class_name, values), strict=True))


def _decoded(
    items: Sequence[tuple[Source, str]],
    decoder: Decoder,
    encode: Encode | None,
    known: Collection[int],
) -> list[Example]:
    examples: list[Example] = []
    for images, names in decoder.batches(with_progress(items)):
        digests, values = list(map(digest, images, names)), list(images)
        if encode:
            is_new = [one not in known for one in digests]
            features = iter(encode(images[is_new]))
            values = [next(features) if new else np.zeros(0) for new in is_new]
        examples += map(Example, names, digests, values)
    return sorted(examples, key=lambda one: one[:2])
