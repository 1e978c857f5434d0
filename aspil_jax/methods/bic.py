"""BiC (Wu et al., 2019): two numbers, fitted on held-out images, correct the new logits.

Departures from the source: we hold out a tenth of a class's exemplar count, fit the correction to
convergence with a small penalty, and fold it into the head. The held-out exemplars were trained on
in earlier tasks, whereas FACIL sets them aside for good, so old classes look easier to the
correction.
"""

import math

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data.images import places_in_class
from aspil_jax.inference.embedder import embed
from aspil_jax.methods.entry import RATE_AND_LATER_DECAY, with_fields
from aspil_jax.methods.method import SHARED_BY_CLASS_COUNT, Method, one_stage
from aspil_jax.models.channels import Tree
from aspil_jax.models.variables import with_head
from aspil_jax.training.outcome import Outcome

_HELD_OUT_SHARE = 0.1  # of a class's exemplars
_OFFSET_DECAY = 0.1
_SCALE_BOUNDS = (0.1, 10.0)  # a few images may be separable, and then have no best scale


def for_training(labels: np.ndarray, exemplars: int) -> np.ndarray:
    """Returns True for the images to train on, and False for those that fit the correction.

    Every class holds out the same number of its first images.
    """
    if not exemplars:
        return np.ones(len(labels), bool)
    stored = np.unique(labels[:exemplars], return_counts=True)[1].min()
    smallest = np.unique(labels, return_counts=True)[1].min()
    return places_in_class(labels) >= min(math.ceil(_HELD_OUT_SHARE * stored), smallest - 1)


def fit_correction(logits: np.ndarray, labels: np.ndarray, old: int) -> np.ndarray:
    """Returns the α and β for which α * logit + β on the new classes has least cross-entropy."""
    from scipy import optimize, special  # slow to import, and only this method needs them

    is_new = np.arange(logits.shape[1]) >= old

    def loss(correction: np.ndarray) -> float:
        scale, offset = correction
        corrected = np.where(is_new, scale * logits.astype(float) + offset, logits)
        likelihoods = special.log_softmax(corrected, 1)[np.arange(len(labels)), labels]
        return _OFFSET_DECAY * offset**2 / 2 - likelihoods.mean()

    return optimize.minimize(loss, [1.0, 0.0], bounds=[_SCALE_BOUNDS, (None, None)]).x


def corrected(outcome: Outcome) -> Tree:
    """Returns the variables with the correction folded into the head, so no layer is added."""
    images, old, seen = outcome.training_set, outcome.old_classes, outcome.seen_classes
    held_out = images.take(~for_training(images.labels, outcome.exemplars))
    if not len(held_out.labels):
        return outcome.variables
    logits = embed(outcome, held_out.images).logits
    scale, offset = fit_correction(logits[:, :seen], held_out.labels, old)
    kernel, bias = (outcome.variables["params"]["head"][key].copy() for key in ("kernel", "bias"))
    kernel[:, old:seen] *= scale
    bias[old:seen] = scale * bias[old:seen] + offset
    return with_head(outcome.variables, kernel=kernel, bias=bias)


@with_fields(RATE_AND_LATER_DECAY)
def bic(config: ConfigDict) -> Method:
    return one_stage(
        config,
        config.bic.rate,
        "linear",
        SHARED_BY_CLASS_COUNT,
        weight_decay=config.bic.later_decay,
        subset=for_training,
        conclude=corrected,
    )
