"""DER (Yan et al., 2021) and MEMO (Zhou et al., 2023): a further branch for each task.

As in PyCIL, there is no pruning, and weights are aligned where DER's authors retrain the head. One
weight decay serves all tasks.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import not_negative, switch
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import Method, one_stage, with_one_more_branch
from aspil_jax.methods.wa import aligned
from aspil_jax.models.layers import Mode
from aspil_jax.models.variables import ParameterPath
from aspil_jax.training import losses
from aspil_jax.training.companion import Companion
from aspil_jax.training.stage import Scope
from aspil_jax.training.terms import CrossEntropy, Forward, Term

_FIELDS = RATE | {"auxiliary_weight": not_negative(1.0)}


class AuxiliaryHead(nn.Module):
    """A linear head over the newest branch's features alone."""

    @nn.compact
    def __call__(self, forward: Forward, mode: Mode) -> jax.Array:
        return nn.Dense(forward.logits.shape[1])(forward.maps[-1].mean((1, 2), jnp.float32))


@dataclasses.dataclass(frozen=True)
class NewClassOrOld(Term):
    """The auxiliary head's cross-entropy. The last old class's output stands for all of them."""

    name = "auxiliary_cross_entropy"

    def __call__(self, forward: Forward) -> jax.Array:
        any_old = forward.classes.old - 1
        labels = jnp.maximum(forward.labels, any_old)
        return losses.cross_entropy(
            forward.companion, labels, any_old, forward.classes.seen, forward.label_smoothing
        )


def outside_the_first_backbone(path: ParameterPath) -> bool:
    return path[0] != "backbone"


def _expanding(config: ConfigDict, section: ConfigDict, **options: object) -> Method:
    method = one_stage(
        config,
        section.rate,
        "linear",
        (CrossEntropy(), NewClassOrOld(section.auxiliary_weight)),
        (CrossEntropy(),),
        scope=Scope.NEWEST_BRANCH,
        companion=Companion(AuxiliaryHead()),
        conclude=aligned,
        **options,
    )
    return dataclasses.replace(method, grow=with_one_more_branch)


@with_fields(_FIELDS)
def der(config: ConfigDict) -> Method:
    """Declares DER: each task adds a copy of the newest backbone, and freezes the others."""
    return _expanding(config, config.der)


@with_fields(_FIELDS | {"train_trunk": switch(True)})
def memo(config: ConfigDict) -> Method:
    """Declares MEMO: DER with only the last level copied, on a trunk that all branches share."""
    trains = None if config.memo.train_trunk else outside_the_first_backbone
    method = _expanding(config, config.memo, trains=trains)
    shared = dataclasses.replace(method.architecture, shares_trunk=True)
    return dataclasses.replace(method, architecture=shared)
