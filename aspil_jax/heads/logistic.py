"""Weighted logistic regression on unit features, whose errors differ from those of the ridge."""

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import unit_rows
from aspil_jax.heads.calibration import LEAST_LOGIT
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.leave_out import joined

_PENALTY = 0.1  # chosen on CIFAR-100's validation images, with dinov2-base
_MOST_ITERATIONS = 100
_FOLDS = 5


def fitted(images: Distinct, weights: np.ndarray, classes: int) -> np.ndarray:
    """Returns the [features, classes] kernel. `weights` has one entry for each image."""
    rows, of_label = unit_rows(images.features), (np.arange(len(weights)), images.labels)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = rows @ flat.astype(np.float32).reshape(-1, classes)
        logits -= logits.max(1, keepdims=True)
        errors = np.exp(np.maximum(logits, LEAST_LOGIT))
        errors /= (totals := errors.sum(1))[:, None]
        errors[of_label] -= 1
        errors *= weights[:, None]
        loss = weights @ (np.log(totals, dtype=float) - logits[of_label])
        return loss + _PENALTY / 2 * flat @ flat, (rows.T @ errors).ravel() + _PENALTY * flat

    start, options = np.zeros(rows.shape[1] * classes), {"maxiter": _MOST_ITERATIONS}
    found = scipy.optimize.minimize(loss_and_gradient, start, (), "L-BFGS-B", True, options=options)
    return found.x.astype(np.float32).reshape(-1, classes)


def left_out_logits(
    images: Distinct, weights: np.ndarray, classes: int, chosen: list[np.ndarray]
) -> np.ndarray:
    """Returns [images, classes] logits of the `chosen` groups, each from a fit without its fold."""
    places, sizes = joined(chosen), list(map(len, chosen))
    # Each class's groups go to the folds in turn, so that no fold takes a whole class.
    by_class = np.argsort([images.labels[members[0]] for members in chosen], stable=True)
    folds = np.repeat(np.argsort(by_class) % _FOLDS, sizes)
    logits = np.zeros((len(places), classes), np.float32)
    for fold in np.unique(folds):
        left_out = places[folds == fold]
        kernel = fitted(images, weights * ~np.isin(np.arange(len(weights)), left_out), classes)
        logits[folds == fold] = unit_rows(images.features[left_out]) @ kernel
    return logits
