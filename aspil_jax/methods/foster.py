"""FOSTER (Wang et al., 2022): a copy boosts the old network, and the pair is distilled into one.

Departures from the source: the auxiliary head starts from the old one, compression keeps Muon's
decay, and weight averaging skips the joint head.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive, share
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import Method, multiple_of_budget, one_stage
from aspil_jax.models.channels import Tree
from aspil_jax.models.layers import Mode
from aspil_jax.training import losses
from aspil_jax.training.companion import Companion, RunNetwork, Teacher
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import Classes, CrossEntropy, Distillation, Forward, Term

# The source boosts for 170 epochs and compresses for 130.
_FIELDS = RATE | {
    "boost_share": positive(170 / 300, 1000),
    "compress_share": positive(130 / 300, 1000),
    "largest_beta": share(0.99),
}
_TEMPERATURE = 2.0
_COMPRESSION_BETA = 0.97
_BOOSTING_BETAS = (0.94, 0.985)
_LEAST_PUBLISHED_EXEMPLARS = 20  # of a class, in the runs for which the source chose these


def class_weights(classes: Classes, beta: jax.Array | float) -> jax.Array:
    """Returns (1 - β) / (1 - βⁿ) for each class of n images, rescaled to mean 1 over those seen."""
    weights = (1 - beta) / (1 - beta ** jnp.maximum(classes.counts, 1))
    return weights / weights.mean(where=losses.between(weights, 0, classes.seen))


def _exemplars_a_class(classes: Classes) -> jax.Array:
    is_old = losses.between(classes.counts, 0, classes.old)
    return jnp.maximum(classes.counts.mean(where=is_old), 1)


def for_small_classes(beta: jax.Array | float, classes: Classes) -> jax.Array:
    """Lowers β so that fewer exemplars weigh no more against a large class than the source's 20."""
    return beta ** jnp.maximum(_LEAST_PUBLISHED_EXEMPLARS / _exemplars_a_class(classes), 1)


def boosting_beta(classes: Classes) -> jax.Array:
    """Returns 0.985 - 1/n for n exemplars a class, which gives the source's list for ten tasks."""
    least, most = _BOOSTING_BETAS
    return for_small_classes(jnp.maximum(most - 1 / _exemplars_a_class(classes), least), classes)


class JointHead(nn.Module):
    """One linear head over the old network's features and the copy's."""

    @nn.compact
    def __call__(self, forward: Forward, mode: Mode) -> jax.Array:
        both = jnp.concatenate([forward.teacher_features, forward.features], 1)
        return nn.Dense(forward.logits.shape[1], name="head")(both)


def with_old_block(before: Outcome, fresh: Tree) -> Tree:
    """Starts the joint head as the old head, on the old features and classes."""
    old, old_head = before.old_classes, before.teacher["params"]["head"]
    head = jax.tree.map(np.array, fresh["params"]["head"])
    head["kernel"][: len(old_head["kernel"]), :old] = old_head["kernel"][:, :old]
    head["bias"][:old] = old_head["bias"][:old]
    return {"params": {"head": head}}


@dataclasses.dataclass(frozen=True)
class AlignedCrossEntropy(CrossEntropy):
    """The joint head's cross-entropy, with each logit divided by its class's weight."""

    name = "joint_cross_entropy"
    largest_beta: float = 1.0

    def __call__(self, forward: Forward) -> jax.Array:
        beta = jnp.minimum(boosting_beta(forward.classes), self.largest_beta)
        weights = class_weights(forward.classes, beta)
        return super().__call__(forward._replace(logits=forward.companion / weights))


@dataclasses.dataclass(frozen=True)
class JointDistillation(Distillation):
    def __call__(self, forward: Forward) -> jax.Array:
        return super().__call__(forward._replace(logits=forward.companion))


def pair_variables(boosted: Outcome) -> Tree:
    return {"old": boosted.teacher, "new": boosted.variables, **boosted.companion["params"]}


def pair_outputs(pair: Tree, images: jax.Array, network: RunNetwork) -> tuple[jax.Array, jax.Array]:
    both = jnp.concatenate([network(pair[name], images).features for name in ("old", "new")], 1)
    return both, both @ pair["head"]["kernel"] + pair["head"]["bias"]


def old_network(boosted: Outcome) -> Tree:
    return boosted.teacher


@dataclasses.dataclass(frozen=True)
class BalancedDistillation(Term):
    """Distillation over all seen classes, with the targets tilted towards the small ones."""

    name = "distillation"
    reads_teacher = True
    largest_beta: float = 1.0

    def __call__(self, forward: Forward) -> jax.Array:
        student, teacher = (
            losses.keep_classes(logits / _TEMPERATURE, 0, forward.classes.seen)
            for logits in (forward.logits, forward.teacher_logits)
        )
        beta = for_small_classes(_COMPRESSION_BETA, forward.classes)
        weights = class_weights(forward.classes, jnp.minimum(beta, self.largest_beta))
        targets = jax.nn.softmax(teacher + jnp.log(weights))
        return optax.softmax_cross_entropy(student, targets).mean()


@with_fields(_FIELDS)
def foster(config: ConfigDict) -> Method:
    rate, largest_beta = config.foster.rate, config.foster.largest_beta
    epochs = multiple_of_budget(config, config.foster.boost_share)
    # The copy's own head is the source's auxiliary one.
    terms = (
        AlignedCrossEntropy(largest_beta=largest_beta),
        CrossEntropy(),
        JointDistillation(temperature=_TEMPERATURE),
    )
    stages = (
        Stage("boost", epochs, rate, terms, companion=Companion(JointHead(), start=with_old_block)),
        Stage(
            "compress",
            multiple_of_budget(config, config.foster.compress_share),
            rate,
            (BalancedDistillation(largest_beta=largest_beta),),
            weight_decay=0.0,
            start=old_network,
            teacher=Teacher(pair_variables, pair_outputs),
        ),
    )
    return dataclasses.replace(one_stage(config, rate, "linear"), later_tasks=stages)
