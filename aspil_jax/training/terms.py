"""Loss terms: weighted, hashable records from which a stage declares its loss."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Tree
from aspil_jax.models.layers import NormStatistics
from aspil_jax.training import losses


class Classes(NamedTuple):
    """The classes of the current task, as traced values."""

    old: jax.Array  # learned in earlier tasks
    seen: jax.Array  # the old and the new ones
    counts: jax.Array  # [capacity] training images of each class in this stage
    task_starts: jax.Array  # [capacity] the first class of each class's task


class Forward(NamedTuple):
    """The results of a forward pass that a loss term may read. Arrays cover the global batch.

    `logits` has a column for every class, seen or not, and a label is a class's place in learning
    order. The teacher's entries are None unless a term of the stage sets `reads_teacher`. What no
    term reads is never computed.
    """

    logits: jax.Array
    features: jax.Array  # not normalised
    labels: jax.Array
    classes: Classes
    params: Tree
    layout: Tree  # the `Declaration` of each of `params`
    teacher_logits: Tree = None
    teacher_features: Tree = None
    teacher_params: Tree = None
    notes: Tree = None  # what `Method.take_notes` returned after the previous task
    label_smoothing: float = 0.0
    images: Tree = None  # as the network read them
    indices: Tree = None  # each image's place in the task's training set
    is_exemplar: Tree = None
    exemplar_values: Tree = None  # each image's row from `Method.exemplar_values`, or else zeros
    maps: Sequence[jax.Array] = ()  # the backbone's levels, from fine to coarse
    teacher_maps: Sequence[jax.Array] = ()
    statistics: Sequence[NormStatistics] = ()  # of each BatchNorm, if a term `reads_statistics`
    companion: Tree = None  # what the stage's companion returned


def old_share(classes: Classes) -> jax.Array:
    """Returns the old classes' share of all seen classes, or a half if no class is new.

    `learn` may bring no new class, and a share of 1 would then give the labels no weight.
    """
    return jnp.where(classes.old < classes.seen, classes.old / classes.seen, 0.5)


def new_share(classes: Classes) -> jax.Array:
    return 1 - old_share(classes)


@dataclasses.dataclass(frozen=True)
class Term(abc.ABC):
    """The base class of loss terms. A stage minimises the weighted sum of its terms."""

    name: ClassVar[str]
    reads_teacher: ClassVar[bool] = False
    reads_statistics: ClassVar[bool] = False
    weight: float = 1.0
    times: Callable[[Classes], jax.Array] | None = dataclasses.field(default=None, kw_only=True)

    @abc.abstractmethod
    def __call__(self, forward: Forward) -> jax.Array:
        """Returns the scalar loss, before its weight is applied."""

    def weight_for(self, classes: Classes) -> jax.Array | float:
        """Returns `weight`, multiplied by `times(classes)` if `times` is set."""
        return self.weight * self.times(classes) if self.times else self.weight


@dataclasses.dataclass(frozen=True)
class CrossEntropy(Term):
    name = "cross_entropy"
    adjusted: bool = False
    new_classes_only: bool = False  # as if each task had a head of its own

    def __call__(self, forward: Forward) -> jax.Array:
        logits, classes, prior = forward.logits, forward.classes, None
        if self.adjusted:
            # Smoothing evenly would undo the counts that the adjustment has just put in.
            counts = losses.trusted_counts(classes.counts, classes.old)
            logits = losses.adjust_logits(logits, counts)
            prior = losses.adjust_logits(jnp.zeros(()), counts)
        first = classes.old if self.new_classes_only else 0
        return losses.cross_entropy(
            logits, forward.labels, first, classes.seen, forward.label_smoothing, prior
        )


@dataclasses.dataclass(frozen=True)
class Distillation(Term):
    name = "distillation"
    reads_teacher = True
    temperature: float = 2.0

    def __call__(self, forward: Forward) -> jax.Array:
        return losses.distillation(
            forward.logits, forward.teacher_logits, forward.classes.old, self.temperature
        )


@dataclasses.dataclass(frozen=True)
class Margin(Term):
    name = "margin"

    def __call__(self, forward: Forward) -> jax.Array:
        old, seen, *_ = forward.classes
        return losses.margin(forward.logits, forward.labels, old, seen)


@dataclasses.dataclass(frozen=True)
class SigmoidCrossEntropy(Term):
    name = "sigmoid_cross_entropy"

    def __call__(self, forward: Forward) -> jax.Array:
        old, seen, *_ = forward.classes
        return losses.sigmoid_cross_entropy(
            forward.logits, forward.labels, old, seen, forward.label_smoothing
        )


@dataclasses.dataclass(frozen=True)
class SigmoidDistillation(Term):
    name = "sigmoid_distillation"
    reads_teacher = True

    def __call__(self, forward: Forward) -> jax.Array:
        return losses.sigmoid_distillation(
            forward.logits, forward.teacher_logits, forward.classes.old
        )
