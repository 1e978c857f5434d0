"""ABD, Always Be Dreaming (Smith et al., 2021): dreamt images stand in for the exemplars.

Departures from the source: the generator follows the shared schedule, its dreams take their
colours' mean and deviation from the batch of real images, and above 32 pixels it doubles its maps
more often.
"""

import dataclasses

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive, whole
from aspil_jax.methods.dreaming import (
    Diversity,
    DreamContent,
    Generator,
    Smoothness,
    StatisticsMatching,
)
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import Method, multiple_of_budget, one_stage
from aspil_jax.models.channels import Tree
from aspil_jax.training import losses
from aspil_jax.training.companion import Companion
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.terms import CrossEntropy, Forward, Term, new_share, old_share

_FIELDS = RATE | {
    "generator_width": whole(128, 2, 4096),
    "kd_weight": positive(0.1),
    "generator_rate": positive(1e-3),
    "inversion_share": positive(1.25, 1000),  # 10,000 steps beside 200 epochs of 40
}
_INVERSION = (DreamContent(), Diversity(), StatisticsMatching(50.0), Smoothness(1e-3))


def _through(head: Tree, features: jax.Array) -> jax.Array:
    return features @ head["kernel"] + head["bias"]


@dataclasses.dataclass(frozen=True)
class HeadCrossEntropy(Term):
    """Trains the head alone on all classes. The old network labels the dreams."""

    name = "head_cross_entropy"
    reads_teacher = True

    def __call__(self, forward: Forward) -> jax.Array:
        classes = forward.classes
        dreamt = losses.keep_classes(forward.teacher_logits, 0, classes.old).argmax(1)
        is_dream = forward.labels < 0
        logits = _through(forward.params["head"], jax.lax.stop_gradient(forward.features))

        def mean_loss(labels: jax.Array) -> jax.Array:
            return losses.cross_entropy(logits, labels, 0, classes.seen, forward.label_smoothing)

        # Each kind fills half of the batch.
        of_dreams = old_share(classes) * mean_loss(jnp.where(is_dream, dreamt, -1))
        return (of_dreams + new_share(classes) * mean_loss(forward.labels)) / 2


@dataclasses.dataclass(frozen=True)
class FeatureDistillation(Term):
    """The mean squared change of the features, as the old head sees it."""

    name = "distillation"
    reads_teacher = True

    def __call__(self, forward: Forward) -> jax.Array:
        change = _through(forward.teacher_params["head"], forward.features) - forward.teacher_logits
        return jnp.square(change).mean(where=losses.between(change, 0, forward.classes.old))


def _from_the_last_task(before: Outcome, fresh: Tree) -> Tree:
    return before.notes or fresh


def _trained_generator(outcome: Outcome, fresh: Tree = None) -> Tree:
    return outcome.companion


@with_fields(_FIELDS, reads_memory_size=False)
def abd(config: ConfigDict) -> Method:
    section = config.abd
    learning, frozen = (Generator(section.generator_width, keeps) for keeps in (False, True))
    invert = Stage(
        "invert",
        multiple_of_budget(config, section.inversion_share),
        section.generator_rate,
        _INVERSION,
        scope=Scope.COMPANION,
        optimiser="adamw",
        weight_decay=0.0,
        companion=Companion(learning, feeds=True, start=_from_the_last_task),
    )
    terms = (
        CrossEntropy(new_classes_only=True, times=new_share),
        HeadCrossEntropy(),
        FeatureDistillation(section.kd_weight),
    )
    dreamer = Companion(frozen, feeds=True, learns=False, start=_trained_generator)
    method = one_stage(config, section.rate, "linear", terms, companion=dreamer)
    return dataclasses.replace(
        method,
        later_tasks=(invert, *method.later_tasks),
        memory_size=None,
        take_notes=_trained_generator,
    )
