"""LUCIR (Hou et al., 2019): a cosine head, features that keep their direction, and a margin.

Departures from the source: new class weights start at random, and the learned scale at 10.
"""

import dataclasses

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import Method, one_stage
from aspil_jax.models.head import l2_normalise
from aspil_jax.training import losses
from aspil_jax.training.stage import Scope
from aspil_jax.training.terms import Classes, CrossEntropy, Forward, Term

_MARGIN = 0.5
_RIVALS = 2  # the paper's K: how many new classes each old sample is ranked against


@dataclasses.dataclass(frozen=True)
class LessForget(Term):
    """One minus the cosine between the features and the teacher's."""

    name = "less_forget"
    reads_teacher = True

    def __call__(self, forward: Forward) -> jax.Array:
        products = l2_normalise(forward.features) * l2_normalise(forward.teacher_features)
        return 1 - products.sum(-1).mean()


@dataclasses.dataclass(frozen=True)
class MarginRanking(Term):
    """A hinge between an old sample's cosine with its class and with its K nearest new classes."""

    name = "margin_ranking"

    def __call__(self, forward: Forward) -> jax.Array:
        old, seen, *_ = forward.classes
        cosines = forward.logits / forward.params["head"]["scale"]
        of_label = jnp.take_along_axis(cosines, forward.labels[:, None], 1)
        rivals, _ = jax.lax.top_k(
            losses.keep_classes(cosines, old, seen), min(_RIVALS, cosines.shape[1])
        )
        is_ranked = (forward.labels < old)[:, None] & (jnp.arange(rivals.shape[1]) < seen - old)
        hinges = jnp.where(is_ranked, jax.nn.relu(_MARGIN - of_label + rivals), 0.0)
        return hinges.sum() / jnp.maximum(is_ranked.sum(), 1)


def root_of_old_over_new(classes: Classes) -> jax.Array:
    return jnp.sqrt(classes.old / jnp.maximum(classes.seen - classes.old, 1))


@with_fields(RATE | {"feature_weight": positive(5.0)})
def lucir(config: ConfigDict) -> Method:
    section = config.lucir
    less_forget = LessForget(section.feature_weight, times=root_of_old_over_new)
    terms = (CrossEntropy(), less_forget, MarginRanking())
    return one_stage(config, section.rate, "signed_cosine", terms, scope=Scope.ALL_BUT_OLD_CLASSES)
