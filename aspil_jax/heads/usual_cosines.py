"""The cosine that an unseen image usually has to its class's mean, by the class's size.

An image lies further from the mean of three photos than from that of three hundred.
"""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import unit_rows
from aspil_jax.data.photo_groups import cells_of
from aspil_jax.heads.class_means import summed
from aspil_jax.heads.distinct import Distinct

_SIZES = np.array([1, 2, 3, 4, 6, 9, 14, 22, 36, 64])  # a mean of more photos hardly moves
_FEWEST_IMAGES = 8  # from which a deviation is estimated


class Photos(NamedTuple):
    """A model's images, with each group's part of a class averaged into one photo."""

    of_image: np.ndarray  # each image's place among the photos
    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, images: Distinct) -> "Photos":
        cells, labels = cells_of(images.labels, images.groups)
        counts = np.bincount(cells).astype(np.float32)
        return cls(cells, summed(images.features, cells, len(labels)) / counts[:, None], labels)


class Queries(NamedTuple):
    """Images of taught classes, each to be compared with other photos of its class."""

    features: np.ndarray  # of unit length
    labels: np.ndarray
    weights: np.ndarray
    starts: np.ndarray  # the place in its class of the first photo to compare it with
    others: np.ndarray  # how many such photos there are


class UsualCosines(NamedTuple):
    table: np.ndarray  # [mean and deviation, sizes]

    @classmethod
    def of(cls, photos: Photos, queries: Queries) -> "UsualCosines":
        features, labels, weights, starts, others = queries
        sizes, by_class = np.bincount(photos.labels), np.argsort(photos.labels, stable=True)
        firsts = np.r_[0, sizes.cumsum()][labels]

        def moments(size: int) -> tuple[float, float]:
            query, step = np.nonzero(np.arange(size) < others[:, None])
            picked = by_class[firsts[query] + (starts[query] + step) % sizes[labels[query]]]
            members = scipy.sparse.csr_array(
                (np.ones(len(query), "f"), (query, picked)), (len(labels), len(photos.labels))
            )
            cosines = (features * unit_rows(members @ photos.features)).sum(1)
            counted = weights * (others >= min(size / 2, np.sort(others)[-_FEWEST_IMAGES:][0]))
            mean = np.average(cosines, weights=counted)
            return mean, np.average(np.square(cosines - mean), weights=counted) ** 0.5

        return cls(np.transpose([moments(size) for size in _SIZES]))

    def at(self, size: int) -> np.ndarray:
        """Returns the cosine's mean and its deviation for a class of `size` photos."""
        return np.array([np.interp(np.log(size), np.log(_SIZES), row) for row in self.table])
