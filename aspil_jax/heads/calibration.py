"""Temperature scaling (Guo et al., 2017), which turns class scores into calibrated logits."""

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

_LOG_SCALE_BOUNDS = (-3.0, 7.0)
LEAST_LOGIT = -40.0  # lower ones give subnormal numbers, which are slow and add nothing


def balanced(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns `shares`, scaled so that every class has the same total."""
    return shares / np.bincount(labels, shares)[labels]


def best_scale(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> float:
    """Returns the factor on [images, classes] `scores` that makes `labels` most likely.

    Each image counts by its share, and each class equally. As in Platt's method, one imagined image
    has a random label, so that a few right answers cannot make the model certain.
    """
    weights, doubt = balanced(labels, shares), 1 / (shares.sum() + 1)
    behind = scores - scores.max(1, keepdims=True)
    wanted = (1 - doubt) * behind[np.arange(len(labels)), labels] + doubt * behind.mean(1)

    def loss(log_scale: float) -> float:
        scale = float(np.exp(log_scale))
        odds = np.exp(np.maximum(scale * behind, LEAST_LOGIT))
        return weights @ (np.log(odds.sum(1, float)) - scale * wanted)

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=_LOG_SCALE_BOUNDS).x))
