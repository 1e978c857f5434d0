"""The held-out images and digests that a workdir keeps, so that it needs no original data."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import LabelledImages


class HeldOutSet(NamedTuple):
    held_out: LabelledImages  # never trained on
    held_out_counts: np.ndarray  # by class: how many there were before any was dropped
    digests: np.ndarray  # of every image that the model was given

    def trimmed(self, per_class: int) -> "HeldOutSet":
        """Returns a copy with at most `per_class` held-out images of each class."""
        kept = self.held_out.places_in_class() < per_class
        return self._replace(held_out=self.held_out.take(kept))


def digest(pixels: np.ndarray, class_name: str) -> int:
    """Returns a 64-bit hash of an image's pixels and class. The file's name plays no part."""
    content = pixels.tobytes() + class_name.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def content_key(array: np.ndarray) -> bytes:
    """Returns a 128-bit hash of an array's shape and values."""
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()[:16]


def digests_of(images: LabelledImages, class_names: Sequence[str]) -> np.ndarray:
    pairs = zip(images.images, images.labels, strict=True)
    return np.array([digest(pixels, class_names[label]) for pixels, label in pairs], np.uint64)
