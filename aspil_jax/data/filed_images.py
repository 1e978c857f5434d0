"""Decodes a user's labelled images, each with the class and split under which it is filed."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aspil_jax.data.copies import Placed
from aspil_jax.data.decoding import Decoder, with_progress
from aspil_jax.data.folders import is_broken_link
from aspil_jax.data.given_images import Source, name_of
from aspil_jax.data.known_images import Origin
from aspil_jax.data.near_copies import sketch_of
from aspil_jax.data.pixels import Reading
from aspil_jax.data.splits import Splits
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted


class Filed(NamedTuple):
    source: Source
    place: int  # in its split
    name: str  # of its class, as the user gave it
    is_validation: bool
    origin: Origin

    @property
    def placed(self) -> Placed:
        where = name_of(self.source, self.place)
        return Placed(self.origin.digest, self.name, self.is_validation, where)


def decoded(
    splits: Splits, reading: Reading, skip_unreadable: bool | None
) -> Iterator[tuple[Filed, np.ndarray]]:
    """Yields each image with its pixels. At the end, it reports those that it could not read."""
    if not splits.train:
        raise InputError(f"The data has {splits.scored_on} images, but no training images.")
    items = [
        (source, (source, place, name, is_validation))
        for is_validation, part in ((False, splits.train), (True, splits.held_out))
        for place, (source, name) in enumerate(part)
    ]
    decoder, readable = Decoder(reading), set()
    for batch in decoder.batches(with_progress(items)):
        for pixels, (source, place, name, is_validation), digest in zip(*batch, strict=True):
            origin = origin_of(source, pixels, digest, splits)
            readable |= set() if is_validation else {name}
            yield Filed(source, place, name, is_validation, origin), pixels
    decoder.report(skip_unreadable)
    decoder.warn_of_crops()
    if empty := {n for one, n in splits.train if n not in readable and not is_broken_link(one)}:
        raise InputError(f"These classes have no image that can be read.{bulleted(sorted(empty))}")
    if not readable:
        raise InputError("The data has no image that can be read.")


def origin_of(source: Source, pixels: np.ndarray, digest: int, splits: Splits) -> Origin:
    if not isinstance(source, Path):
        return Origin(digest, 0, sketch_of(pixels))
    group = splits.groups.get(str(source), "")
    return Origin(digest, 0, sketch_of(pixels), os.path.abspath(source), group)


def holds(path: str, digest: int, reading: Reading) -> bool:
    """Returns whether the file at `path` is still there, with the image that has `digest`."""
    return any(digest in batch.digests for batch in Decoder(reading).batches([(Path(path), None)]))


def require_training_images(held_out: set[str], trained: Collection[str], scored_on: str) -> None:
    if strangers := sorted(held_out.difference(trained)):
        raise InputError(
            f"These classes have {scored_on} images and no training images. Add some, or remove "
            f"the class.{bulleted(strangers)}"
        )
