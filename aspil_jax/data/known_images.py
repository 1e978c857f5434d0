"""Remembers which images a model was given, and under which class, without keeping them."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import LabelledImages


class ImageHash:
    """64-bit hashes of an image's pixels. The file's name plays no part."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._state = hashlib.blake2b(pixels.tobytes(), digest_size=8)
        self.digest = int.from_bytes(self._state.digest())

    def with_name(self, class_name: str) -> int:
        state = self._state.copy()
        state.update(class_name.encode(errors="surrogatepass"))
        return int.from_bytes(state.digest())


class Match(NamedTuple):
    """The record of an image that was given before."""

    label: int
    digest: int


class KnownImages(NamedTuple):
    digests: np.ndarray = np.zeros(0, np.uint64)  # of pixels alone
    labels: np.ndarray = np.zeros(0, np.int32)
    # Format 1 hashed the pixels together with the class's name, and did not record the class.
    named_digests: np.ndarray = np.zeros(0, np.uint64)
    hashed_names: tuple[tuple[str, int], ...] = ()  # those names, each with its label today

    def joined(self, digests: Sequence[int], labels: Sequence[int] | np.ndarray) -> "KnownImages":
        return self._with(
            np.concatenate([self.digests, np.array(digests, np.uint64)]),
            np.concatenate([self.labels, np.array(labels, np.int32)]),
        )

    def with_images(self, images: LabelledImages) -> "KnownImages":
        return self.joined([ImageHash(pixels).digest for pixels in images.images], images.labels)

    def without(self, digests: Collection[int]) -> "KnownImages":
        gone = np.array(list(digests), np.uint64)
        kept, named = ~np.isin(self.digests, gone), ~np.isin(self.named_digests, gone)
        return KnownImages(
            self.digests[kept], self.labels[kept], self.named_digests[named], self.hashed_names
        )

    def relabelled(self, new_labels: np.ndarray) -> "KnownImages":
        """Returns the records under `new_labels`, by old label. A new label of -1 drops them."""
        labels = new_labels[self.labels]
        names = [(name, int(new_labels[label])) for name, label in self.hashed_names]
        renamed = self._replace(hashed_names=tuple(pair for pair in names if pair[1] >= 0))
        return renamed._with(self.digests[labels >= 0], labels[labels >= 0])

    def finder(self) -> Callable[[ImageHash], list[Match]]:
        """Returns a function that gives an image's records: none, if the image is new."""
        by_digest: dict[int, list[Match]] = {}
        for match in map(Match, self.labels.tolist(), self.digests.tolist()):
            by_digest.setdefault(match.digest, []).append(match)
        named = set(self.named_digests.tolist())

        def find(image: ImageHash) -> list[Match]:
            guesses = (Match(label, image.with_name(name)) for name, label in self.hashed_names)
            return by_digest.get(image.digest, []) + [m for m in guesses if m.digest in named]

        return find

    def _with(self, digests: np.ndarray, labels: np.ndarray) -> "KnownImages":
        pairs = np.unique(np.stack([digests, labels.astype(np.uint64)]), axis=1)
        return self._replace(digests=pairs[0], labels=pairs[1].astype(np.int32))
