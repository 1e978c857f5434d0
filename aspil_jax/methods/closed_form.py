"""SimpleCIL and RanPAC: heads on a frozen encoder that are solved, not trained.

Each task fits the head afresh to the features of every image so far. That gives the same head as
the running sums of the sources do, and it allows a leave-one-out test.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import added, not_negative, positive, switch, whole
from aspil_jax.data.held_out import content_key
from aspil_jax.data.images import LabelledImages, places_in_class
from aspil_jax.errors import InputError
from aspil_jax.incremental import calibration, ridge
from aspil_jax.methods.entry import with_fields
from aspil_jax.methods.method import Method, plain_architecture, scaled_epochs
from aspil_jax.models.backbones.vit import ADAPTER
from aspil_jax.models.channels import Tree
from aspil_jax.models.variables import Path, is_in_head
from aspil_jax.training.stage import Outcome, Solution, Stage
from aspil_jax.training.terms import CrossEntropy

_MOST_LEFT_OUT = 5000
# A class of n images scores lower on unseen ones than a large class does. A factor of 1 + 2 / n on
# its scores evens that out; docs/encoders.md has the measurement.
_SMALL_CLASS_BOOST = 2.0

_RANPAC_FIELDS = {
    "width": added(whole(10_000, 1)),
    "penalty": added(not_negative(0.0)),
    "balanced": added(switch(False)),
    "adapter": added(switch(False)),
    "adapter_epochs": added(whole(20, 1)),
    "adapter_rate": added(positive(1e-3)),
}


@with_fields({}, reads_memory_size=False, needs_encoder=True, is_added=True)
def simplecil(config: ConfigDict) -> Method:
    """Declares SimpleCIL (Zhou et al., 2023): the cosine to each class's mean feature."""
    return _solved_method(config, _class_means)


@with_fields(_RANPAC_FIELDS, reads_memory_size=False, needs_encoder=True, is_added=True)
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
    features, labels = _distinct(outcome.training_set)
    sums = np.zeros((outcome.seen_classes, features.shape[1]), np.float32)
    np.add.at(sums, labels, features)
    tested = _to_leave_out(labels)
    rows, own = features[tested], labels[tested]
    cosines = _unit(rows) @ _unit(sums).T
    cosines[np.arange(len(own)), own] = (_unit(rows) * _unit(sums[own] - rows)).sum(1)
    return _calibrated(outcome, _unit(sums).T, cosines, own)


def _ridge(seed: int, penalty: float, is_balanced: bool, outcome: Outcome) -> Solution:
    features, labels = _distinct(outcome.training_set)
    features = _unit(features)
    width = outcome.architecture.random_features
    projection = ridge.random_projection(features.shape[1], width, seed)
    if not penalty:
        newest, their_labels = _distinct(outcome.training_set.take(np.s_[outcome.exemplars :]))
        penalty = ridge.best_penalty(_unit(newest), their_labels, projection)
    counts, tested = np.bincount(labels), _to_leave_out(labels)
    weights = counts.mean() / counts if is_balanced else np.ones(len(counts))
    kernel, scores = ridge.fit(features, labels, projection, weights, penalty, tested)
    if is_balanced:
        others = counts - (labels[tested, None] == np.arange(len(counts)))
        kernel = kernel * (1 + _SMALL_CLASS_BOOST / counts)
        scores = scores * (1 + _SMALL_CLASS_BOOST / others)
    return _calibrated(outcome, kernel, scores, labels[tested], projection={"kernel": projection})


def _distinct(kept: LabelledImages) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 [images, features] and labels without repeats, in an order set by content.

    The order is as good as random, and does not depend on how the images were grouped into tasks.
    """
    rows = kept.images.reshape(len(kept.labels), -1)
    places = {
        (content_key(row), label): place
        for place, (row, label) in enumerate(zip(rows, kept.labels, strict=True))
    }
    order = [places[key] for key in sorted(places)]
    return rows[order].astype(np.float32), kept.labels[order]


def _to_leave_out(labels: np.ndarray) -> np.ndarray:
    """Returns the indices of images whose class has others, taken from each class in turn."""
    in_turn = np.argsort(places_in_class(labels), stable=True)
    return in_turn[np.bincount(labels)[labels[in_turn]] > 1][:_MOST_LEFT_OUT]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _calibrated(
    outcome: Outcome, kernel: np.ndarray, scores: np.ndarray, labels: np.ndarray, **params: Tree
) -> Solution:
    """Returns the solution with the head's `kernel`, scaled to fit the left-out `scores`."""
    scale = calibration.best_scale(scores, labels)
    spare = outcome.architecture.capacity - kernel.shape[1]
    head = {"kernel": np.pad(scale * kernel, [(0, 0), (0, spare)]).astype(np.float32)}
    return Solution({"params": {**params, "head": head}}, scale * scores, labels)
