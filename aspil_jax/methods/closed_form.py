"""SimpleCIL and RanPAC: heads on a frozen encoder that are solved, not trained.

Each task fits the head afresh to the features of every image so far. That gives the same head as
the running sums of the sources do, and it allows a leave-one-out test.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import MOST_EPOCHS, not_negative, positive, switch, whole
from aspil_jax.data.images import LabelledImages, unit_rows
from aspil_jax.errors import InputError
from aspil_jax.incremental import calibration, ridge
from aspil_jax.incremental.leave_one_out import ClassMeans, distinct_rows, to_leave_out
from aspil_jax.methods.entry import with_fields
from aspil_jax.methods.method import Method, plain_architecture, scaled_epochs
from aspil_jax.models.backbones.vit import ADAPTER
from aspil_jax.models.channels import Tree
from aspil_jax.models.variables import Path, is_in_head
from aspil_jax.training.outcome import Outcome, Solution
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import CrossEntropy

# A class of n images scores lower on unseen ones than a large class does. A factor of 1 + 2 / n on
# its scores evens that out; docs/encoders.md has the measurement.
_SMALL_CLASS_BOOST = 2.0

_RANPAC_FIELDS = {
    "width": whole(10_000, 1, 50_000),
    "penalty": not_negative(0.0),
    "balanced": switch(False),
    "adapter": switch(False),
    "adapter_epochs": whole(20, 1, MOST_EPOCHS),
    "adapter_rate": positive(1e-3),
}


@with_fields({}, reads_memory_size=False, needs_encoder=True)
def simplecil(config: ConfigDict) -> Method:
    """Declares SimpleCIL (Zhou et al., 2023): the cosine to each class's mean feature."""
    return _solved_method(config, _class_means)


@with_fields(_RANPAC_FIELDS, reads_memory_size=False, needs_encoder=True)
def ranpac(config: ConfigDict) -> Method:
    """Declares RanPAC (McDonnell et al., 2023): ridge regression on a random projection."""
    own = config.ranpac
    solve = functools.partial(_ridge, config.seed, own.penalty, own.balanced)
    method = _solved_method(config, solve, own.width)
    if not own.adapter:
        return method
    epochs, rate = scaled_epochs(config, own.adapter_epochs), own.adapter_rate
    stage = Stage("adapt", epochs, rate, (CrossEntropy(),), trains=_is_adapted, optimiser="adamw")
    return dataclasses.replace(method, adapter_stage=stage)


def _is_adapted(path: Path) -> bool:
    return ADAPTER in path or is_in_head(path)


def _solved_method(
    config: ConfigDict, solve: Callable[[Outcome], Solution], width: int = 0
) -> Method:
    if not config.model.encoder:
        raise InputError(
            f"{config.method} needs a frozen encoder. Add --config.model.encoder=dinov2-small, or "
            "use --config=cifar100_pretrained.py."
        )
    plain = plain_architecture(config, "bias_free")
    architecture = dataclasses.replace(plain, backbone="identity", random_features=width)
    return Method(architecture, (), (), memory_size=None, solve=solve)


def _class_means(outcome: Outcome) -> Solution:
    means = ClassMeans(*distinct_rows(outcome.training_set), outcome.seen_classes)
    return _calibrated(outcome, means.directions.T, *means.left_out_cosines())


def _ridge(seed: int, penalty: float, is_balanced: bool, outcome: Outcome) -> Solution:
    features, labels = distinct_rows(outcome.training_set)
    features = unit_rows(features)
    width = outcome.architecture.random_features
    projection = ridge.random_projection(features.shape[1], width, seed)
    if not penalty:
        newest, their_labels = distinct_rows(outcome.training_set.take(np.s_[outcome.exemplars :]))
        penalty = ridge.best_penalty(unit_rows(newest), their_labels, projection)
    counts, tested = np.bincount(labels), to_leave_out(labels)
    weights = counts.mean() / counts if is_balanced else np.ones(len(counts))
    kernel, scores = ridge.fit(features, labels, projection, weights, penalty, tested)
    if is_balanced:
        others = counts - (labels[tested, None] == np.arange(len(counts)))
        kernel = kernel * (1 + _SMALL_CLASS_BOOST / counts)
        scores = scores * (1 + _SMALL_CLASS_BOOST / others)
    left_out = LabelledImages(features[tested], labels[tested])
    return _calibrated(outcome, kernel, scores, left_out, projection={"kernel": projection})


def _calibrated(
    outcome: Outcome,
    kernel: np.ndarray,
    scores: np.ndarray,
    left_out: LabelledImages,
    **params: Tree,
) -> Solution:
    """Returns the solution with the head's `kernel`, scaled to fit the left-out `scores`."""
    scale = calibration.best_scale(scores, left_out.labels)
    spare = outcome.architecture.capacity - kernel.shape[1]
    head = {"kernel": np.pad(scale * kernel, [(0, 0), (0, spare)]).astype(np.float32)}
    return Solution({"params": {**params, "head": head}}, scale * scores, left_out)
