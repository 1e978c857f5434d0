"""Runs a snapshot's encoder, network and classifier, and tells taught images from others."""

import functools
import numbers
import warnings
from typing import NamedTuple

import numpy as np

from aspil_jax.errors import InputError
from aspil_jax.incremental.leave_one_out import ClassMeans, distinct_rows
from aspil_jax.inference.classifier import Classifier, Rows
from aspil_jax.inference.embedder import Embedder
from aspil_jax.inference.encoding import Encoding
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import plural


class Scored(NamedTuple):
    features: np.ndarray  # [images, features], of unit length
    logits: np.ndarray  # [images, classes]


class Predictor:
    def __init__(self, snapshot: TaskSnapshot) -> None:
        self.snapshot, self._classifier = snapshot, Classifier.of(snapshot)
        self._embedder = Embedder(snapshot.architecture, snapshot.variables)
        precision = snapshot.config["train"]["precision"]
        self._encoding = snapshot.encoder and Encoding(snapshot.encoder, precision)

    def of_pixels(self, pixels: np.ndarray, use_cache: bool = False) -> Scored:
        """Predictions do not use the feature cache, which a server would fill without end."""
        if self._encoding:
            pixels = self._encoding.cached(pixels) if use_cache else self._encoding.computed(pixels)
        return self.of_kept(pixels)

    def of_kept(self, images: np.ndarray) -> Scored:
        """Scores images in the form that a snapshot keeps, which with an encoder is features."""
        features, logits, *_ = self._embedder(images)
        return Scored(features, self._classifier.logits(features, logits))

    def familiarity(self, features: Rows, logits: Rows) -> Rows:
        """Returns a score for each image, which is higher if its class was taught.

        It is the cosine to the nearest class mean under a closed-form head, else the top logit.
        """
        return (features @ self._means.directions.T if self.snapshot.is_solved else logits).max(1)

    def are_unknown(self, features: Rows, logits: Rows, threshold: float) -> Rows:
        return self.familiarity(features, logits) < threshold

    @property
    def can_reject(self) -> bool:
        return bool(len(self._taught_familiarity))

    def threshold(self, share: float) -> float:
        """Returns the familiarity under which `share` of unseen images of taught classes fall."""
        if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 < share < 1:
            raise InputError(f"The share to reject must be above 0 and below 1, not {share!r}.")
        if not self.can_reject:
            raise InputError(
                "Rejecting needs images that the model was not fitted on, and this snapshot keeps "
                "none. Teach it three or more images of a class, or use the run's last task."
            )
        if share * ((count := len(self._taught_familiarity)) + 1) < 1:
            warnings.warn(
                f"With only {plural(count, 'image')} to set the threshold, "
                f"{1 / (count + 1):.0%} or more of taught images may be rejected.",
                stacklevel=3,
            )
        from scipy.special import betainc  # slow to import, and only rejection needs it

        # Harrell and Davis's quantile, a weighted mean of ranks, varies less than one rank does.
        ranks = (count + 1) * np.array([share, 1 - share])
        weights = np.diff(betainc(*ranks, np.arange(count + 1) / count))
        return float(weights @ np.sort(self._taught_familiarity))

    @functools.cached_property
    def _means(self) -> ClassMeans:
        return ClassMeans(*distinct_rows(self.snapshot.memory), len(self.snapshot.class_names))

    @functools.cached_property
    def _taught_familiarity(self) -> np.ndarray:
        if self.snapshot.is_solved:
            return self._means.left_out_cosines()[0].max(1)
        if not self.snapshot.held_out_set:
            return np.zeros(0)
        return self.familiarity(*self.of_kept(self.snapshot.held_out_set.held_out.images))
