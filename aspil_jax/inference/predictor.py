"""Runs a snapshot's encoder and its network or head, and tells taught images from others."""

import dataclasses
import functools
import numbers
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.data.images import unit_rows
from aspil_jax.data.photo_groups import grouping
from aspil_jax.errors import InputError
from aspil_jax.heads.calibration import balanced
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.familiarity import Familiarity, Sample, familiarity_of
from aspil_jax.inference.classifier import Classifier, Rows
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.inference.encoding import Encoding
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.network import infer
from aspil_jax.storage.snapshots import HeadSnapshot, NetworkSnapshot, TaskSnapshot
from aspil_jax.system.terminal import plural


class Scored(NamedTuple):
    features: np.ndarray  # [images, features], of unit length
    logits: np.ndarray  # [images, classes]


def traced(snapshot: TaskSnapshot, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the unit features and logits of pixels, or of an encoder's features, under JAX."""
    if isinstance(snapshot, HeadSnapshot):
        features = l2_normalise(inputs[:, 0, 0].astype(jnp.float32))
        return features, snapshot.logit_scale * snapshot.head.scores(features)
    assert isinstance(snapshot, NetworkSnapshot)
    features, rows = infer(snapshot.architecture, snapshot.variables, inputs)[0]
    features = l2_normalise(features)
    return features, Classifier.of(snapshot).logits(features, jnp.asarray(rows))


class Predictor:
    def __init__(self, snapshot: TaskSnapshot) -> None:
        if isinstance(snapshot, NetworkSnapshot):
            self._embedder = embedder_of(snapshot.architecture, snapshot.variables)
        elif isinstance(snapshot, HeadSnapshot):  # a server need not hold the basis
            snapshot = dataclasses.replace(snapshot.with_head, basis=None)
        self.snapshot, precision = snapshot, snapshot.config["train"]["precision"]
        self.encoding = Encoding(snapshot.encoder, precision) if snapshot.encoder else None

    def of_pixels(self, pixels: np.ndarray) -> Scored:
        return self.of_kept(self.encoding.computed(pixels) if self.encoding else pixels)

    def of_kept(self, images: np.ndarray) -> Scored:
        """Scores images in the form that a snapshot keeps, which with an encoder is features."""
        if isinstance(snapshot := self.snapshot, HeadSnapshot):
            features = unit_rows(images)
            return Scored(features, snapshot.logit_scale * snapshot.head.scores(features))
        assert isinstance(snapshot, NetworkSnapshot)
        features, logits, *_ = self._embedder(images)
        return Scored(features, Classifier.of(snapshot).logits(features, logits))

    def familiarity(self, features: Rows, logits: Rows) -> Rows:
        """Returns a score for each image, which is higher if its class was taught.

        Under a closed-form head it comes from the features, and otherwise it is the top logit.
        """
        by_features = self._measured[0]
        return by_features.of(features) if by_features else logits.max(1)

    def are_unknown(self, features: Rows, logits: Rows, threshold: float | None) -> Rows:
        """Returns True for each image under the `threshold`. Without one, none is unknown."""
        if threshold is None:
            return logits.__array_namespace__().zeros(len(logits), bool)
        return self.familiarity(features, logits) < threshold

    @property
    def can_reject(self) -> bool:
        return bool(len(self._measured[1].values))

    def threshold(self, share: float) -> float:
        """Returns the familiarity under which `share` of unseen images of taught classes fall."""
        if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 < share < 1:
            raise InputError(f"The share to reject must be above 0 and below 1, not {share!r}.")
        if not self.can_reject:
            raise InputError(
                "Rejecting needs images that the model was not fitted on, and this snapshot keeps "
                "none. Teach it three or more photos of a class, or use the run's last task."
            )
        sample = self._measured[1]
        if share * ((count := len(sample.values)) + 1) < 1:
            warnings.warn(
                f"With only {plural(count, 'image')} to set the threshold, "
                f"{1 / (count + 1):.0%} or more of taught images may be rejected.",
                stacklevel=3,
            )
        return sample.quantile(share)

    @functools.cached_property
    def _measured(self) -> tuple[Familiarity | None, Sample]:
        memory, held_out_set = self.snapshot.memory, self.snapshot.held_out_set
        if isinstance(self.snapshot, HeadSnapshot):
            if not held_out_set:
                return familiarity_of(Distinct.of(memory), memory.take(np.s_[:0]), np.zeros(0))
            groups, shares, chosen = grouping(held_out_set, memory)
            validation = held_out_set.held_out.take(chosen)
            return familiarity_of(Distinct.of(memory, groups), validation, shares[chosen])
        if not held_out_set:
            return None, Sample(*np.zeros((2, 0)))
        images, labels = held_out_set.held_out.take((shares := grouping(held_out_set).shares) > 0)
        # Each class counts alike, or a large one would set a threshold that small ones miss.
        return None, Sample(
            self.of_kept(images).logits.max(1), balanced(labels, shares[shares > 0])
        )
