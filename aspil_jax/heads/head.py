"""SimpleCIL's and RanPAC's heads, each fitted to the features of every image so far.

That gives the same head as the running sums of the sources do, and it can leave images out.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from aspil_jax.data.images import unit_rows
from aspil_jax.heads import class_means, logistic, ridge
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.leave_out import LeftOut, can_be_left_out, groups_to_leave_out, joined

Rows = TypeVar("Rows")  # an array of NumPy, or of JAX while an export is traced

# A class of n images scores lower on unseen ones than a large class does. A factor of 1 + 2 / n on
# its scores evens that out; docs/encoders.md has the measurement.
_SMALL_CLASS_BOOST = 2.0


class HeadSettings(NamedTuple):
    width: int = 0  # of the ridge's random projection; 0 means class means instead
    penalty: float = 0.0  # 0 until it has been chosen
    is_balanced: bool = False
    seed: int = 0
    logistic_weight: float = 0.0  # of a logistic regression's logits, added to the ridge's scores


class Head(NamedTuple):
    kernel: np.ndarray  # [features or projected features, classes]
    projection: np.ndarray | None = None
    direct_kernel: np.ndarray | None = None  # [features, classes], beside the projection

    def scores(self, unit_features: Rows) -> Rows:
        """Returns [images, classes] scores of about 0 to 1."""
        rows: Any = unit_features
        if self.projection is not None:
            rows = rows.__array_namespace__().maximum(rows @ self.projection, 0)
        if self.direct_kernel is None:
            return rows @ self.kernel
        return rows @ self.kernel + unit_features @ self.direct_kernel


class Basis(NamedTuple):
    """A whole solution of the ridge, which spares most of the work for a few more images."""

    settings: HeadSettings
    fit: ridge.Fit


class Solution(NamedTuple):
    head: Head
    basis: Basis | None
    left_out: LeftOut


def with_penalty(settings: HeadSettings, newest: Distinct) -> HeadSettings:
    """Returns the settings with a penalty, which RanPAC chooses on the `newest` images."""
    if settings.penalty or not settings.width:
        return settings
    return settings._replace(penalty=ridge.best_penalty(newest, _projection(settings, newest)))


def solved(
    settings: HeadSettings, images: Distinct, basis: Basis | None = None, most_left_out: int = 0
) -> Solution:
    """Returns the head, with a test on about `most_left_out` images. `basis` only saves time."""
    features, labels, _, groups = images
    counts, chosen = np.bincount(labels), groups_to_leave_out(labels, groups, most_left_out)
    if settings.width:
        head, basis, scores = _ridge(settings, images, counts, basis, chosen)
    else:
        sums = class_means.summed(features, labels, len(counts))
        head = Head(np.ascontiguousarray(unit_rows(sums).T))
        scores = class_means.left_out_cosines(features, labels, sums, chosen)
    is_tested = can_be_left_out(labels, groups)[places := joined(chosen)]
    return Solution(head, basis, LeftOut(places[is_tested], scores[is_tested]))


def _ridge(
    settings: HeadSettings,
    images: Distinct,
    counts: np.ndarray,
    basis: Basis | None,
    chosen: list[np.ndarray],
) -> tuple[Head, Basis, np.ndarray]:
    weights, found = _class_weights(settings, counts), None
    if basis and basis.settings == settings:
        found = ridge.updated(basis.fit, images, weights)
    if not found or (chosen and not found.unexplained):
        found = ridge.fitted(images, weights, _projection(settings, images), settings.penalty)
    kernel, scores = found.kernel, np.zeros((0, len(counts)), np.float32)
    if chosen:
        scores = ridge.left_out_scores(found, images, len(counts), weights, chosen)
    if settings.is_balanced:
        kernel, start = kernel * _boost(counts), 0
        for members in chosen:
            others = counts - np.bincount(images.labels[members], minlength=len(counts))
            scores[start : (start := start + len(members))] *= _boost(others)
    direct_kernel = None
    if settings.logistic_weight:
        problem = images, weights[images.labels], len(counts)
        direct_kernel = settings.logistic_weight * logistic.fitted(*problem)
        scores += settings.logistic_weight * logistic.left_out_logits(*problem, chosen)
    return Head(kernel, found.fit.projection, direct_kernel), Basis(settings, found.fit), scores


def _class_weights(settings: HeadSettings, counts: np.ndarray) -> np.ndarray:
    if not settings.is_balanced:
        return np.ones(len(counts))
    mean = counts.mean()
    if counts.sum() > settings.width:  # in steps, so that one more image changes only its class
        mean = 2 ** (np.round(2 * np.log2(mean)) / 2)
    return mean / counts


def _boost(counts: np.ndarray) -> np.ndarray:
    return (1 + _SMALL_CLASS_BOOST / np.maximum(counts, 1)).astype(np.float32)


def _projection(settings: HeadSettings, images: Distinct) -> np.ndarray:
    return ridge.random_projection(images.features.shape[1], settings.width, settings.seed)
