"""Tells the images of taught classes from others, by their cosine to the class means.

An image lies further from the mean of three photos than from that of three hundred. So each cosine
is measured against those that taught images reach with a mean of that class's size.
"""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import LabelledImages, keys_of, places_in_class, unit_rows
from aspil_jax.data.photo_groups import cells_of
from aspil_jax.heads.calibration import balanced
from aspil_jax.heads.class_means import summed
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import Rows
from aspil_jax.heads.leave_out import MOST_LEFT_OUT, groups_to_leave_out, joined

_SIZES = np.array([1, 2, 3, 4, 6, 9, 14, 22, 36, 64])  # a mean of more photos hardly moves
_FEWEST_IMAGES = 8  # from which a deviation is estimated
_LEAST_DEVIATION = 1e-5


class Sample(NamedTuple):
    """The familiarity of images of taught classes, which the model was not fitted to."""

    values: np.ndarray
    weights: np.ndarray

    @property
    def size(self) -> float:
        """Kish's effective number of images."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())

    def quantile(self, share: float) -> float:
        """Returns Harrell and Davis's quantile, which varies less than one rank does."""
        order, ranks = np.argsort(self.values), (self.size + 1) * np.array([share, 1 - share])
        ends = np.r_[0, self.weights[order].cumsum()]
        return float(np.diff(scipy.special.betainc(*ranks, ends / ends[-1])) @ self.values[order])


class Familiarity(NamedTuple):
    directions: np.ndarray  # [features, classes]
    usual: np.ndarray  # by class: a taught image's mean cosine, and then its deviation
    deviations: np.ndarray

    def of(self, unit_features: Rows) -> Rows:
        """Returns how many deviations each image's best cosine lies above the usual one."""
        return ((unit_features @ self.directions - self.usual) / self.deviations).max(1)


def familiarity_of(
    images: Distinct, validation: LabelledImages, shares: np.ndarray
) -> tuple[Familiarity, Sample]:
    """Measures on the `validation` images, or with none by leaving out one group at a time."""
    cells, cell_labels = cells_of(images.labels, images.groups)
    sizes, in_cell = np.bincount(cell_labels), np.bincount(cells)
    photos = summed(images.features, cells, len(in_cell)) / in_cell[:, None].astype(np.float32)
    sums = summed(photos, cell_labels, len(sizes))
    if is_left_out := not len(validation.labels):
        places = joined(groups_to_leave_out(images.labels, images.groups, MOST_LEFT_OUT))
        own = cells[places := places[sizes[images.labels[places]] > 1]]
        rows, labels, shares = images.features[places], images.labels[places], 1 / in_cell[own]
        starts = places_in_class(cell_labels)[own] + 1
    else:
        order = np.argsort(keys_of(validation.images))  # as they would be in any order of calls
        rows, labels, shares = *validation.take(order), shares[order]
        starts = places_in_class(labels)
    directions = unit_rows(sums).T
    if not len(labels):
        ones = np.ones(len(sizes), np.float32)
        return Familiarity(directions, 0 * ones, ones), Sample(shares, shares)

    rows, others = unit_rows(rows), sizes[labels] - is_left_out
    by_class, firsts = np.argsort(cell_labels, stable=True), np.r_[0, sizes.cumsum()][labels]

    def moments(size: int) -> tuple[float, float]:
        """Returns the mean and deviation of the cosine to `size` other photos of the own class."""
        least = min(size / 2, np.sort(others)[-_FEWEST_IMAGES:][0])
        image, step = np.nonzero(np.arange(size) < others[:, None])
        picked = by_class[firsts[image] + (starts[image] + step) % sizes[labels[image]]]
        members = scipy.sparse.csr_array(
            (np.ones(len(image), "f"), (image, picked)), (len(rows), len(photos))
        )
        cosines = (rows * unit_rows(members @ photos)).sum(1)
        weights = balanced(labels, shares) * (others >= least)
        mean = np.average(cosines, weights=weights)
        variance = np.average(np.square(cosines - mean), weights=weights)
        return mean, variance**0.5 + _LEAST_DEVIATION

    table = np.transpose([moments(size) for size in _SIZES])

    def at(counts: np.ndarray) -> list[np.ndarray]:
        return [np.interp(np.log(counts), np.log(_SIZES), row).astype("f") for row in table]

    familiarity = Familiarity(directions, *at(sizes))
    scores = (rows @ directions - familiarity.usual) / familiarity.deviations
    if is_left_out:
        (usual, deviations), rest = at(others), unit_rows(sums[labels] - photos[own])
        scores[np.arange(len(labels)), labels] = ((rows * rest).sum(1) - usual) / deviations
    return familiarity, Sample(scores.max(1), shares)
