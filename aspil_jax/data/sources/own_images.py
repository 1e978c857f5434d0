"""A user's own images, decoded and divided into training and held-out ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data import copies
from aspil_jax.data.class_names import warn_of_lookalikes
from aspil_jax.data.decoding import Decoder, require_room, with_progress
from aspil_jax.data.folders import is_broken_link
from aspil_jax.data.given_images import name_of
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.known_images import ImageHash, KnownImages, Match
from aspil_jax.data.labelled import labelled
from aspil_jax.data.layouts import FORMAT_1_LAYOUT
from aspil_jax.data.pixels import Reading
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted

Encode = Callable[[np.ndarray], np.ndarray]


class Taught(NamedTuple):
    """What a saved model has been given so far."""

    class_names: Sequence[str] = ()
    images: KnownImages = KnownImages()


_NOTHING = Taught()


class Example(NamedTuple):
    class_name: str
    order: int  # a hash, so that file names do not matter
    placed: copies.Placed
    matches: list[Match]  # in the saved model
    values: np.ndarray  # its pixels, or an encoder's features

    def is_moved(self, class_names: Sequence[str]) -> bool:
        """Returns whether a model with these classes has the image under another one."""
        return any(class_names[match.label] != self.class_name for match in self.matches)

    def is_to_learn(self, class_names: Sequence[str]) -> bool:
        return not self.matches or self.is_moved(class_names)


class OwnImages(NamedTuple):
    """A user's decoded images, sorted by class and content."""

    train: list[Example]
    held_out: list[Example]
    scored_on: str

    def to_learn(self, class_names: Sequence[str]) -> "OwnImages":
        """Returns these without the images that the model already has under the same class.

        Taking an image twice could train on one that is held out, or score one that was trained on.
        """
        train, held_out = (
            [one for one in part if one.is_to_learn(class_names)] for part in self[:2]
        )
        return self._replace(train=train, held_out=held_out)

    def dataset(
        self, known: Sequence[str], validation_share: float, groups_copies: bool = True
    ) -> Dataset:
        """Returns the images as a data set, with the new classes numbered after the `known` ones.

        A class with no held-out images has `validation_share` of its photos held out, each with its
        copies. An image that has moved to another class is not, as the model may have seen it.
        """
        names = (*known, *sorted({one.class_name for one in self.train}.difference(known)))
        if strangers := sorted({one.class_name for one in self.held_out}.difference(names)):
            raise InputError(
                f"These classes have {self.scored_on} images and no training images. Add some, or "
                f"remove the class.{bulleted(strangers)}"
            )
        warn_of_lookalikes(known, names[len(known) :])
        train, held_out = (self._labelled(part, names) for part in self[:2])
        is_new = np.array([not one.matches for one in self.train], bool)
        is_held = np.zeros(len(is_new), bool)
        for label in (
            np.setdiff1d(train.labels[is_new], held_out.labels) if validation_share else ()
        ):
            members = is_new & (train.labels == label)
            photos = np.arange(members.sum())
            if groups_copies:
                _, photos = np.unique(
                    copies.first_copies(train.images[members]), return_inverse=True
                )
            is_held[members] = photos < min(
                np.round(validation_share * (photos.max() + 1)), photos.max()
            )
        scored_on = "validation" if is_held.any() else self.scored_on
        return Dataset(train.take(~is_held), held_out.joined(train.take(is_held)), names, scored_on)

    def _labelled(self, examples: list[Example], names: Sequence[str]) -> LabelledImages:
        label_of = {name: label for label, name in enumerate(names)}
        like = (self.train or self.held_out)[0].values
        return LabelledImages(
            np.array([one.values for one in examples], like.dtype).reshape(-1, *like.shape),
            np.array([label_of[one.class_name] for one in examples], np.int32),
        )


def read(
    images: Any,
    labels: Any,
    reading: Reading,
    skip_unreadable: bool | None,
    encode: Encode | None = None,
    taught: Taught | None = _NOTHING,
) -> OwnImages:
    """Decodes a user's images, and leaves out misplaced copies.

    With `encode`, each batch of pixels is dropped once it has been encoded, and an image that is
    not to be learned gets no values. `taught` is None for an experiment, which may be resuming.
    """
    names, known = taught or _NOTHING
    splits = labelled(images, labels, names, reading.layout)
    if not splits.train:
        raise InputError(f"{images} has {splits.scored_on} images, but no training images.")
    if not encode:
        advice = "Divide them into parts, or start a model with"
        if taught is None:  # an experiment's encoder sets the size itself
            advice = "`aspil learn --encoder` takes more. Without model.encoder, you can choose"
        require_room(len(splits.train) + len(splits.held_out), reading.shape, advice)
    decoder, find = Decoder(reading), known.finder()

    def decoded(split: int) -> list[Example]:
        items = splits.held_out if split else splits.train
        tagged = [(one, (name, name_of(one, n))) for n, (one, name) in enumerate(items)]
        examples: list[Example] = []
        for pixels, tags, _ in decoder.batches(with_progress(tagged)):
            batch = []
            for image, (name, path) in zip(pixels, tags, strict=True):
                placed = copies.Placed((hashed := ImageHash(image)).digest, name, split, path)
                batch.append(Example(name, hashed.with_name(name), placed, find(hashed), image))
            examples += _encoded(batch, pixels, encode, names) if encode else batch
        return sorted(examples, key=lambda one: one[:2])

    own = OwnImages(decoded(0), decoded(1), splits.scored_on)
    decoder.report(skip_unreadable)
    decoder.warn_of_crops()
    readable = {one.class_name for one in own.train}
    if empty := {
        name for one, name in splits.train if name not in readable and not is_broken_link(one)
    }:
        raise InputError(f"These classes have no image that can be read.{bulleted(sorted(empty))}")
    if not own.train:
        raise InputError(f"{images} has no image that can be read.")
    if reading.layout != FORMAT_1_LAYOUT:
        return _without_misplaced_copies(own)
    trained = {one.order for one in own.train}
    return own._replace(held_out=[one for one in own.held_out if one.order not in trained])


def load(data: ConfigDict) -> Dataset:
    """Returns the class folders or the CSV file in `data.dir` as a whole data set."""
    own = read(data.dir, None, Reading.of(data), skip_unreadable=None, taught=None)
    return own.dataset((), data.validation_share, data.layout != FORMAT_1_LAYOUT)


def _encoded(
    batch: list[Example], pixels: np.ndarray, encode: Encode, class_names: Sequence[str]
) -> list[Example]:
    needed = [one.is_to_learn(class_names) for one in batch]
    features, nothing = iter(encode(pixels[needed])), np.zeros(0)
    return [
        one._replace(values=next(features) if is_needed else nothing)
        for one, is_needed in zip(batch, needed, strict=True)
    ]


def _without_misplaced_copies(own: OwnImages) -> OwnImages:
    placed = [one.placed for one in own.train + own.held_out]
    copies.warn_of_misplaced_copies(
        placed,
        "Such an image is not scored, and one under two classes is learned only if a class has no "
        "other.",
    )
    unclear, trained = copies.under_two_classes(placed), {one.placed.digest for one in own.train}
    has_others = {one.class_name for one in own.train if one.placed.digest not in unclear}
    train = [
        one
        for one in own.train
        if one.placed.digest not in unclear or not (one.matches or one.class_name in has_others)
    ]
    held_out = [
        one
        for one in own.held_out
        if one.placed.digest not in unclear and one.placed.digest not in trained
    ]
    return own._replace(train=train, held_out=held_out)
