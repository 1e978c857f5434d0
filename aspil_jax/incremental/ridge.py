"""Weighted ridge regression onto one-hot labels, from randomly projected features."""

import functools
from typing import NamedTuple

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.errors import InputError

_ROWS_AT_A_TIME = 4096
_COLUMNS_AT_A_TIME = 1000
_ROWS_IN_A_SOLVE = 1000
_PENALTIES = 10.0 ** np.arange(-3, 4)
_MOST_SEARCH_IMAGES = 5000


class Ridge(NamedTuple):
    kernel: np.ndarray  # [projected features, classes]
    left_out: np.ndarray  # [tested images, classes] scores, each from a fit without that image


def random_projection(features: int, width: int, seed: int) -> np.ndarray:
    """Returns a normal matrix under which a unit vector keeps about unit length after the ReLU."""
    normal = np.random.default_rng(seed).standard_normal((features, width), np.float32)
    return normal * np.float32((2 / width) ** 0.5)


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    projection: np.ndarray,
    class_weights: np.ndarray,
    penalty: float,
    tested: np.ndarray,
) -> Ridge:
    """Minimises Σ weight · ‖relu(x · projection) · kernel - onehot(label)‖² + penalty · ‖kernel‖².

    `tested` gives the indices of the images to leave out in turn. The time is linear in the images,
    once they outnumber the projection's columns.
    """
    roots = np.sqrt(class_weights, dtype="f")[labels, None]
    one_hot = np.eye(len(class_weights), dtype="f")

    def weighted(part: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = _projected(roots[part] * features[part], projection)
        return rows, roots[part] * one_hot[labels[part]]

    count, width = len(labels), projection.shape[1]
    rows: np.ndarray
    if count <= width:  # the dual form, whose matrix has a row for each image
        rows, targets = weighted(slice(None))
        factor = _cholesky((rows @ rows.T).astype(float), penalty)
        kernel = rows.T @ _solved(factor, targets).astype(np.float32)
        unexplained = penalty * _inverse_forms(factor, np.arange(count) == tested[:, None])
    else:
        gram, sums = np.zeros((width, width)), np.zeros((width, len(one_hot)))
        for start in range(0, count, _ROWS_AT_A_TIME):
            rows, targets = weighted(slice(start, start + _ROWS_AT_A_TIME))
            for first in range(0, width, _COLUMNS_AT_A_TIME):  # only the upper triangle is read
                band = slice(first, first + _COLUMNS_AT_A_TIME)
                gram[band, first:] += rows[:, band].T @ rows[:, first:]
            sums += (scipy.sparse.csr_array(targets.T) @ rows).T
        factor = _cholesky(gram, penalty)
        kernel = _solved(factor, sums).astype(np.float32)
        unexplained = 1 - _inverse_forms(factor, weighted(tested)[0])
    # Leaving an image out divides its residual by 1 minus its leverage.
    wanted = one_hot[labels[tested]]
    residuals = wanted - _projected(features[tested], projection) @ kernel
    return Ridge(kernel, wanted - residuals / unexplained[:, None])


def best_penalty(features: np.ndarray, labels: np.ndarray, projection: np.ndarray) -> float:
    """Returns the power of ten with the least squared error on the last fifth of the images."""
    rows = _projected(features[:_MOST_SEARCH_IMAGES], projection)
    targets = labels[: len(rows), None] == np.unique(labels)
    if not (split := len(rows) * 4 // 5):
        return 1.0
    products = (rows @ rows[:split].T).astype(float)

    def error(penalty: float) -> float:
        duals = _solved(_cholesky(products[:split].copy(), penalty), targets[:split])
        return np.square(products[split:] @ duals - targets[split:]).sum()

    return float(min(_PENALTIES, key=error))


def _projected(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    products = features @ projection
    return np.maximum(products, 0, out=products)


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


def _inverse_forms(factor: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns rᵀ A⁻¹ r for each row r, where A has the Cholesky `factor`."""
    parts = np.array_split(rows, 1 + len(rows) // _ROWS_IN_A_SOLVE)
    solve = functools.partial(scipy.linalg.solve_triangular, factor, lower=True, check_finite=False)
    return np.concatenate([np.square(solve(part.T.astype(float))).sum(0) for part in parts])
