"""Turns a network's features and logits into a score for each class."""

from typing import TypeVar

import jax
import numpy as np

Rows = TypeVar("Rows", np.ndarray, jax.Array)

_NEAREST_MEAN_SHARPNESS = 16.0  # turns cosines into logits; it changes no prediction


def class_scores(
    features: Rows, logits: Rows, classes: int, class_means: np.ndarray | None
) -> Rows:
    """Returns [images, classes] logits: the head's, or the scaled cosine to each class's mean."""
    if class_means is None:
        return logits[:, :classes]
    return _NEAREST_MEAN_SHARPNESS * features @ class_means.T


def unit_class_means(features: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Returns `means`, with the row of each class in `labels` set to its normalised mean."""
    means = means.copy()
    for label in np.unique(labels):
        total = features[labels == label].sum(0)
        means[label] = total / max(np.linalg.norm(total), 1e-12)
    return means
