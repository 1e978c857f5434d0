"""Split-and-Bridge (Kim and Choi, 2021): the last level learns in two parts, which then rejoin.

Departures from the source: each stage has a third of the epochs, and the split follows the class
counts (its rho is 1).
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspil_jax.methods.entry import RATE_AND_LATER_DECAY, with_fields
from aspil_jax.methods.method import (
    SHARED_BY_CLASS_COUNT,
    Method,
    epoch_budget,
    one_stage,
    share_of_budget,
)
from aspil_jax.methods.wa import aligned, with_positive_first_head
from aspil_jax.models.channels import Declaration, Tree
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import Classes, CrossEntropy, Distillation, Forward, Term


def _crossing(declared: Declaration, declarations: Tree, classes: Classes) -> jax.Array | None:
    """Returns an [inputs, outputs] mask of the weights that join the old and the new part.

    It returns None for a variable that the parts share. Each layer's first channels go to the old
    classes, in proportion to their number.
    """
    last_level = declarations["head"]["kernel"].reads
    is_split = declared.by_class or (declared.writes or "").startswith(last_level)
    if not is_split or declared.reads is None:
        return None
    inputs, outputs = (
        jnp.arange(size) < size * classes.old // classes.seen for size in declared.shape[-2:]
    )
    if declared.by_class:
        places = jnp.arange(declared.shape[-1])
        return (inputs[:, None] != (places < classes.old)) & (places < classes.seen)
    return inputs[:, None] != outputs


@dataclasses.dataclass(frozen=True)
class Sparsification(Term):
    """A group lasso on the crossing weights, by input and by output channel."""

    name = "sparsification"

    def __call__(self, forward: Forward) -> jax.Array:
        penalties = []
        for kernel, declared in zip(
            *map(jax.tree.leaves, (forward.params, forward.layout)), strict=True
        ):
            if (crossing := _crossing(declared, forward.layout, forward.classes)) is None:
                continue
            inputs, outputs = kernel.shape[-2:]
            used = forward.classes.seen if declared.by_class else outputs
            squares = crossing * jnp.square(kernel).reshape(-1, inputs, outputs).mean(0)
            by_input, by_output = (jnp.sqrt(squares.sum(axis) + 1e-16).sum() for axis in (1, 0))
            lasso = by_input / (inputs * jnp.sqrt(used)) + by_output / (used * math.sqrt(inputs))
            penalties.append(
                lasso * math.sqrt(kernel.size / outputs)
            )  # relative to initial weights
        by_layer = jnp.stack(penalties)
        emphasis = jax.lax.stop_gradient(by_layer)  # the layer that is least split counts most
        return (emphasis * by_layer).sum() / emphasis.sum()


def disconnected(params: Tree, declarations: Tree, classes: Classes) -> Tree:
    """Returns `params` with every weight between the old and the new part set to zero."""

    def cut(value: jax.Array, declared: Declaration) -> jax.Array:
        crossing = _crossing(declared, declarations, classes)
        return value if crossing is None else jnp.where(crossing, 0.0, value)

    return jax.tree.map(cut, params, declarations)


@with_fields(RATE_AND_LATER_DECAY)
def split_and_bridge(config: ConfigDict) -> Method:
    rate, third = config.split_and_bridge.rate, share_of_budget(config, 1 / 3)
    apart = (Distillation(), CrossEntropy(new_classes_only=True))
    stages = (
        Stage("sparsify", third, rate, (*apart, Sparsification())),
        Stage("separate", third, rate, apart, constrain=disconnected),
        Stage(
            "bridge",
            max(1, epoch_budget(config) - 2 * third),
            rate,
            SHARED_BY_CLASS_COUNT,
            weight_decay=config.split_and_bridge.later_decay,
            own_teacher=True,
            conclude=aligned,
        ),
    )
    method = with_positive_first_head(one_stage(config, rate, "bias_free"))
    return dataclasses.replace(method, later_tasks=stages, reads_channel_spaces=True)
