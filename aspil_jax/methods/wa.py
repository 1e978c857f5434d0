"""Weight aligning (Zhao et al., 2020): the new classes' weights take the old ones' mean length.

The head has no bias, and its weights are clipped at zero. PyCIL's has neither change.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.methods.entry import RATE_AND_LATER_DECAY, with_fields
from aspil_jax.methods.method import SHARED_BY_CLASS_COUNT, Method, one_stage
from aspil_jax.models.channels import Tree
from aspil_jax.models.variables import with_head
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.terms import Classes


def positive_head(params: Tree, declarations: Tree, classes: Classes) -> Tree:
    """Clips the head's weights at zero.

    No feature is negative either, so a longer weight vector then means a larger logit.
    """
    return {**params, "head": {"kernel": jnp.maximum(params["head"]["kernel"], 0.0)}}


def aligned(outcome: Outcome) -> Tree:
    """Returns the variables with the new classes' weights scaled to the old ones' mean length."""
    old, seen = outcome.old_classes, outcome.seen_classes
    kernel = outcome.variables["params"]["head"]["kernel"].copy()
    lengths = np.linalg.norm(kernel, axis=0)
    if lengths[old:seen].any():  # `learn` may bring no new class
        kernel[:, old:seen] *= lengths[:old].mean() / lengths[old:seen].mean()
    return with_head(outcome.variables, kernel=kernel)


def with_positive_first_head(method: Method) -> Method:
    first = tuple(dataclasses.replace(s, constrain=positive_head) for s in method.first_task)
    return dataclasses.replace(method, first_task=first)


@with_fields(RATE_AND_LATER_DECAY)
def wa(config: ConfigDict) -> Method:
    method = one_stage(
        config,
        config.wa.rate,
        "bias_free",
        SHARED_BY_CLASS_COUNT,
        weight_decay=config.wa.later_decay,
        constrain=positive_head,
        conclude=aligned,
    )
    return with_positive_first_head(method)
