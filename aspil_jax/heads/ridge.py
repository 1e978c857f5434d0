"""Weighted ridge regression onto one-hot labels, from randomly projected features.

It minimises Σ weight · ‖relu(x · projection) · kernel - onehot(label)‖² + penalty · ‖kernel‖².
"""

import collections
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import unit_rows
from aspil_jax.errors import InputError
from aspil_jax.heads.class_means import summed
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.leave_out import joined

_ROWS_AT_A_TIME = 4096
_COLUMNS_AT_A_TIME = 1000
_ROWS_IN_A_SOLVE = 1000
_MOST_CHANGED_ROWS = 1000  # an update's cost is paid again each time that the model is loaded
_PENALTIES = 10.0 ** np.arange(-3, 4)
_MOST_SEARCH_IMAGES = 5000

# Takes groups of images, and yields I - H for each, where H is its block of the hat matrix.
Unexplained = Callable[[list[np.ndarray]], Iterator[np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """A whole solution with the images behind it, from which `updated` finds a nearby one."""

    features: np.ndarray
    labels: np.ndarray
    keys: np.ndarray
    class_weights: np.ndarray
    projection: np.ndarray | None  # None for a linear fit to the unit features
    kernel: np.ndarray  # [projected features, classes]
    # The Gram matrix's Cholesky factor in LAPACK's packed form. It is empty for the dual form.
    factor: np.ndarray


class Ridge(NamedTuple):
    kernel: np.ndarray
    fit: Fit  # the whole solution that it came from
    unexplained: Unexplained | None  # None for a dual solution that was only looked up


def random_projection(features: int, width: int, seed: int) -> np.ndarray:
    """Returns a normal matrix under which a unit vector keeps about unit length after the ReLU."""
    normal = np.random.default_rng(seed).standard_normal((features, width), np.float32)
    return normal * np.float32((2 / width) ** 0.5)


def fitted(
    images: Distinct, class_weights: np.ndarray, projection: np.ndarray | None, penalty: float
) -> Ridge:
    """Solves afresh. The time is linear in the images, once they outnumber the projected width."""
    features, labels, keys, _ = images
    count, classes = len(labels), len(class_weights)
    width = (features if projection is None else projection).shape[1]
    roots = np.sqrt(class_weights, dtype="f")[labels, None]

    def with_kernel(kernel: np.ndarray, factor: np.ndarray) -> Fit:
        kernel = np.ascontiguousarray(kernel, "f")
        return Fit(features, labels, keys, class_weights, projection, kernel, factor)

    if count <= width:  # the dual form, whose matrix has a row for each image
        rows = roots * _projected(features, projection)
        factor = _cholesky((rows @ rows.T).astype(float), penalty)
        duals = _solved(factor, roots * np.eye(classes)[labels])

        def unexplained(groups: list[np.ndarray]) -> Iterator[np.ndarray]:
            picked = np.float64(np.arange(count)[:, None] == joined(groups))
            whitened = scipy.linalg.solve_triangular(factor, picked, lower=True, check_finite=False)
            return (penalty * part @ part.T for part in _by_group(whitened.T, groups))

        fit = with_kernel(rows.T @ duals.astype("f"), np.zeros(0, "f"))
        return Ridge(fit.kernel, fit, unexplained)
    gram, sums = np.zeros((width, width)), np.zeros((classes, width))
    for start in range(0, count, _ROWS_AT_A_TIME):
        part = slice(start, start + _ROWS_AT_A_TIME)
        rows = roots[part] * _projected(features[part], projection)
        for first in range(0, width, _COLUMNS_AT_A_TIME):  # only the upper triangle is read
            band = slice(first, first + _COLUMNS_AT_A_TIME)
            gram[band, first:] += rows[:, band].T @ rows[:, first:]
        sums += summed(roots[part] * rows, labels[part], classes)
    factor = _cholesky(gram, penalty)
    packed = scipy.linalg.lapack.strttf(factor.astype("f"), uplo="L")[0]
    ridge = updated(with_kernel(_solved(factor, sums.T), packed), images, class_weights)
    assert ridge
    return ridge


def updated(fit: Fit, images: Distinct, class_weights: np.ndarray) -> Ridge | None:
    """Returns the solution for `images` by Woodbury's identity, or None if too many have changed.

    `fit` must have the wanted projection and penalty.
    """
    before = _signatures(fit.keys, fit.labels, fit.class_weights)
    columns_of = collections.defaultdict(list)  # two classes may hold the same images
    for column, signature in enumerate(before):
        columns_of[signature].append(column)
    now = _signatures(images.keys, images.labels, class_weights)
    columns = np.array([(columns_of[signature] or [-1]).pop() for signature in now])
    gone, come = ~np.isin(fit.labels, columns), columns[images.labels] < 0
    _, first, rows_of = np.unique(
        np.r_[fit.keys[gone], images.keys[come]], return_index=True, return_inverse=True
    )
    if len(first) > (_MOST_CHANGED_ROWS if fit.factor.size else 0):
        return None
    kernel = fit.kernel.take(columns, 1)
    if not fit.factor.size:
        return Ridge(kernel, fit, None)

    # The Gram matrix gains changed.T · diag(gains) · changed.
    weights = class_weights[images.labels]
    gains = np.bincount(rows_of, np.r_[-fit.class_weights[fit.labels[gone]], weights[come]])
    changed = _projected(np.r_[fit.features[gone], images.features[come]][first], fit.projection)
    whitened = _whitened(fit.factor, changed)
    overlaps = np.float64(whitened @ whitened.T)
    middle = np.linalg.solve(np.eye(len(gains)) + gains[:, None] * overlaps, np.diag(gains))
    if len(changed):
        targets = np.zeros((len(changed), len(columns)))
        targets[rows_of[gone.sum() :], images.labels[come]] = weights[come]
        kernel[:, columns < 0] = 0
        steps = targets - middle @ (changed @ kernel + overlaps @ targets)
        kernel += _whitened(fit.factor, whitened, "T").T @ steps.astype("f")

    def unexplained(groups: list[np.ndarray]) -> Iterator[np.ndarray]:
        places = joined(groups)
        rows = _projected(images.features[places], fit.projection)
        rows = _whitened(fit.factor, np.sqrt(weights[places, None], dtype="f") * rows)
        parts = zip(_by_group(rows, groups), _by_group(rows @ whitened.T, groups), strict=True)
        return (
            np.eye(len(part)) - part @ part.T + cross @ middle @ cross.T for part, cross in parts
        )

    return Ridge(kernel, fit, unexplained)


def left_out_scores(
    ridge: Ridge, images: Distinct, classes: int, weights: np.ndarray, chosen: list[np.ndarray]
) -> np.ndarray:
    """Returns [images, classes] scores of the `chosen` groups, each from a fit without it."""
    assert ridge.unexplained
    scores, parts = [np.zeros((0, classes), "f")], np.cumsum(list(map(len, chosen)))
    for part in np.unique(parts := (parts - 1) // _ROWS_IN_A_SOLVE):
        groups = [chosen[place] for place in np.flatnonzero(parts == part)]
        labels = images.labels[places := joined(groups)]
        wanted, roots = labels[:, None] == np.arange(classes), np.sqrt(weights[labels, None])
        fitted_scores = _projected(images.features[places], ridge.fit.projection) @ ridge.kernel
        residuals = _by_group(roots * (wanted - fitted_scores), groups)
        # Leaving a group out multiplies its residuals by the inverse of I - H.
        inverses = map(np.linalg.inv, ridge.unexplained(groups))
        left_out = np.concatenate(list(map(np.matmul, inverses, residuals))) / roots
        scores.append((wanted - left_out).astype("f"))
    return np.concatenate(scores)


def best_penalty(images: Distinct, projection: np.ndarray) -> float:
    """Returns the power of ten with the least squared error on the last fifth of the images."""
    rows = _projected(images.features[:_MOST_SEARCH_IMAGES], projection)
    targets = images.labels[: len(rows), None] == np.unique(images.labels)
    if not (split := len(rows) * 4 // 5):
        return 1.0
    products = (rows @ rows[:split].T).astype(float)

    def error(penalty: float) -> float:
        duals = _solved(_cholesky(products[:split].copy(), penalty), targets[:split])
        return np.square(products[split:] @ duals - targets[split:]).sum()

    return float(min(_PENALTIES, key=error))


def _signatures(keys: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> list[tuple]:
    """Returns, for each class, a value that stays the same while its images and weight do."""
    totals = np.zeros(len(weights), np.uint64)
    np.add.at(totals, labels, keys)
    return list(zip(totals.tolist(), weights.tolist(), strict=True))


def _by_group(rows: np.ndarray, groups: list[np.ndarray]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum(list(map(len, groups)))[:-1])


def _projected(features: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    if projection is None:
        return unit_rows(features)
    products = unit_rows(features) @ projection
    return np.maximum(products, 0, out=products)


def _whitened(factor: np.ndarray, rows: np.ndarray, transposed: str = "N") -> np.ndarray:
    """Returns L⁻¹ r for each row r, or with "T" its transpose's, where `factor` is L packed."""
    if not len(rows):
        return rows
    return scipy.linalg.lapack.stfsm(1.0, factor, rows.T, uplo="L", trans=transposed).T


def _cholesky(gram: np.ndarray, penalty: float) -> np.ndarray:
    """Returns the lower factor of `gram` + penalty · I, and overwrites `gram` with it."""
    gram[np.diag_indices_from(gram)] += penalty
    try:
        return scipy.linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    except scipy.linalg.LinAlgError as error:
        raise InputError(
            f"A penalty of {penalty:g} is lost in rounding. Set a larger ranpac.penalty."
        ) from error


def _solved(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return scipy.linalg.cho_solve((factor, True), right.astype(float), check_finite=False)
