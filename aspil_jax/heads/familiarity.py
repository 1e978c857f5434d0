"""Tells the images of taught classes from others, by their closeness to each class.

The cosine to a class's mean tells other kinds of thing apart, and a linear ridge's score helps with
look-alikes. Their sum is measured against what is usual for a class of that size.
"""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import LabelledImages, keys_of, places_in_class, unit_rows
from aspil_jax.heads import ridge
from aspil_jax.heads.calibration import balanced
from aspil_jax.heads.class_means import summed
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import Rows
from aspil_jax.heads.leave_out import MOST_LEFT_OUT, groups_to_leave_out, joined
from aspil_jax.heads.usual_cosines import Photos, Queries, UsualCosines

# A larger weight or a smaller penalty rejects more taught images once the scene changes.
_RIDGE_WEIGHT, _PENALTY = 0.25, 0.5
_LOG_SIZE_REACH, _PHOTOS_FOR_HALF_WEIGHT = 0.6, 5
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
    usual: np.ndarray  # by class: a taught image's mean closeness, and then its deviation
    deviations: np.ndarray

    def of(self, unit_features: Rows) -> Rows:
        """Returns how many deviations each image's best closeness lies above the usual one."""
        return ((unit_features @ self.directions - self.usual) / self.deviations).max(1)


def familiarity_of(
    images: Distinct, validation: LabelledImages, shares: np.ndarray
) -> tuple[Familiarity, Sample]:
    """Measures on the `validation` images, or with none by leaving out one group at a time."""
    photos, counts = Photos.of(images), np.bincount(images.labels)
    sizes, sums = np.bincount(photos.labels), summed(photos.features, photos.labels, len(counts))
    fit = ridge.fitted(images, class_weights := counts.mean() / counts, None, _PENALTY)
    if len(validation.labels):
        order = np.argsort(keys_of(validation.images))  # as they would be in any order of calls
        rows, labels = unit_rows(validation.images[order]), validation.labels[order]
        shares, starts, others = shares[order], places_in_class(labels), sizes[labels]
        scores, rest = rows @ fit.kernel, sums[labels]
    else:
        chosen = groups_to_leave_out(images.labels, images.groups, MOST_LEFT_OUT)
        is_tested = sizes[images.labels[joined(chosen)]] > 1
        left_out = photos.of_image[places := joined(chosen)[is_tested]]
        rows, labels = unit_rows(images.features[places]), images.labels[places]
        shares, others = 1 / np.bincount(photos.of_image)[left_out], sizes[labels] - 1
        starts = places_in_class(photos.labels)[left_out] + 1
        rest = sums[labels] - photos.features[left_out]
        scores = ridge.left_out_scores(fit, images, len(counts), class_weights, chosen)[is_tested]
    means, ones = unit_rows(sums).T, np.ones(len(sizes), np.float32)
    if not len(labels):
        return Familiarity(means, 0 * ones, ones), Sample(shares, shares)

    queries = Queries(rows, labels, balanced(labels, shares), starts, others)
    cosines, of_label = rows @ means, (np.arange(len(labels)), labels)
    cosines[of_label] = (rows * unit_rows(rest)).sum(1)
    usual_cosines = UsualCosines.of(photos, queries)
    by_size = {
        size: _usual(size, usual_cosines, queries, shares, cosines[of_label], scores[of_label])
        for size in {*sizes, *others}
    }
    weights, *by_class = np.array([by_size[size] for size in sizes], np.float32).T
    familiarity = Familiarity(means + weights * fit.kernel, *by_class)
    values = (cosines + weights * scores - familiarity.usual) / familiarity.deviations
    weights, usual, deviations = np.array([by_size[size] for size in others]).T
    values[of_label] = (cosines[of_label] + weights * scores[of_label] - usual) / deviations
    return familiarity, Sample(values.max(1), shares)


def _usual(
    size: int,
    usual_cosines: UsualCosines,
    queries: Queries,
    shares: np.ndarray,
    cosines: np.ndarray,
    scores: np.ndarray,
) -> tuple[float, float, float]:
    """Returns the ridge's weight in a class of `size`, and the closeness's mean and deviation.

    The usual score is known only near the sizes that have queries, so elsewhere its weight fades.
    """
    nearness = np.exp(-np.square(np.log(queries.others / size) / _LOG_SIZE_REACH)) + 1e-30
    weight = _RIDGE_WEIGHT * (near := nearness @ shares) / (near + _PHOTOS_FOR_HALF_WEIGHT)
    slope, offset, spread = _line(cosines, scores, nearness * queries.weights)
    mean, deviation = (1 + weight * slope) * usual_cosines.at(size)
    return weight, mean + weight * offset, np.hypot(deviation, weight * spread) + _LEAST_DEVIATION


def _line(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """Returns the best rising line's slope and offset, and the deviation of `y` around it."""
    weights = weights / weights.sum()
    across, up = x - weights @ x, y - weights @ y
    slope = max(weights @ (across * up) / (weights @ across**2 + _LEAST_DEVIATION**2), 0)
    return slope, weights @ (y - slope * x), (weights @ np.square(up - slope * across)) ** 0.5
