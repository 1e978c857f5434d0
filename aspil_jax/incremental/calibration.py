"""Temperature scaling (Guo et al., 2017), which turns class scores into calibrated logits."""

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

_UNTESTED_SCALE = 10.0  # for scores from 0 to 1, when no image could be left out
_LOG_SCALE_BOUNDS = (0.0, 7.0)


def best_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """Returns the factor on [images, classes] `scores` that makes `labels` most likely.

    Each class counts equally. As in Platt's method, one imagined image has a random label, so that
    a few right answers cannot make the model certain.
    """
    if not len(labels):
        return _UNTESTED_SCALE
    weights, doubt = 1 / np.bincount(labels)[labels], 1 / (len(labels) + 1)
    wanted = (1 - doubt) * scores[np.arange(len(labels)), labels] + doubt * scores.mean(1)

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        return weights @ (scipy.special.logsumexp(scale * scores, 1) - scale * wanted)

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=_LOG_SCALE_BOUNDS).x))
