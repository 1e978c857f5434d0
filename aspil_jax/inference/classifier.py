"""Turns a network's features and logits into a score for each class."""

import dataclasses
from typing import TypeVar

import jax
import numpy as np

from aspil_jax.storage.snapshots import NetworkSnapshot

Rows = TypeVar("Rows", np.ndarray, jax.Array)

_NEAREST_MEAN_SHARPNESS = 16.0  # turns cosines into logits; it changes no prediction
_LEAST_PROBABILITY = 1e-30


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """The last step of a model, which scoring, prediction and the exports share."""

    classes: int
    class_means: np.ndarray | None = None  # if set, they take the place of the head
    row_labels: np.ndarray | None = None  # the class of each row, if a merged class has several
    logit_scale: float = 1.0

    @classmethod
    def of(cls, snapshot: NetworkSnapshot) -> "Classifier":
        classes = len(snapshot.class_names)
        return cls(classes, snapshot.class_means, snapshot.row_labels, snapshot.logit_scale)

    def logits(self, features: Rows, head_logits: Rows) -> Rows:
        """Returns [images, classes] logits: the head's, or the scaled cosine to each class mean."""
        if self.class_means is None:
            rows = head_logits[
                :, : self.classes if self.row_labels is None else len(self.row_labels)
            ]
        else:
            rows = _NEAREST_MEAN_SHARPNESS * features @ self.class_means.T
        rows = self.logit_scale * rows
        if self.row_labels is None:
            return rows
        # A merged class has the sum of its members' probabilities.
        arrays, top = rows.__array_namespace__(), rows.max(1, keepdims=True)
        members = np.eye(self.classes, dtype=np.float32)[self.row_labels]
        return top + arrays.log(arrays.exp(rows - top) @ members + _LEAST_PROBABILITY)


def probabilities(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def unit_class_means(features: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Returns `means`, with the row of each class in `labels` set to its normalised mean."""
    means = means.copy()
    for label in np.unique(labels):
        total = features[labels == label].sum(0)
        means[label] = total / max(np.linalg.norm(total), 1e-12)
    return means
