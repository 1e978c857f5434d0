"""Decodes a published data set's splits, which stay exactly as they were published."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aspil_jax.data.copies import Placed, warn_of_misplaced_copies
from aspil_jax.data.decoded_cache import Content, cached, stamp_of
from aspil_jax.data.decoding import pixels_of
from aspil_jax.data.given_images import ImageBytes
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.known_images import digests_of
from aspil_jax.data.pixels import Reading


def decode_splits(
    location: Path, reading: Reading, *splits: Sequence[tuple[Path | ImageBytes, int]]
) -> list[LabelledImages]:
    """Returns each split's (source, label) pairs, decoded. Raises if any is unreadable."""
    sources = [source for split in splits for source, _ in split]

    def content() -> Content:
        return Content(len(sources), pixels_of(sources, len(sources), reading))

    images = cached(location, reading, stamp_of(sources), content).images
    labels = [[label for _, label in split] for split in splits]
    return in_splits(images, labels, list(map(str, sources)))


def in_splits(
    images: np.ndarray, labels: Sequence[Sequence[int]], names: Sequence[str]
) -> list[LabelledImages]:
    """Divides the images by each split's `labels`. Misplaced copies are named, and kept."""
    whole = LabelledImages(images, np.array(list(itertools.chain(*labels)), np.int32))
    sizes = list(map(len, labels))
    splits = np.repeat(range(len(sizes)), sizes).tolist()
    placed = map(Placed, digests_of(images).tolist(), map(str, whole.labels), splits, names)
    warn_of_misplaced_copies(placed, "They stay, as the data set has them.")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [whole.take(slice(start, stop)) for start, stop in bounds]
