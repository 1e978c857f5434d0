"""Kept regions: ASPIL's isolation, with integration put off until the network is full.

A region is a branch of the network. docs/kept-regions.md describes the method.

A mask on one dense network would cost the whole network's arithmetic at every step, and a branch
costs only its own.
"""

import dataclasses
import functools
import itertools
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive, share, share_or_zero, whole
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import (
    Method,
    epoch_budget,
    plain_architecture,
    share_of_budget,
    with_one_more_branch,
)
from aspil_jax.methods.region_head import head_inputs, with_balanced_head
from aspil_jax.models.branches import branch, with_branch, with_branches
from aspil_jax.models.channels import Tree
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.layers import Mode
from aspil_jax.system import processes
from aspil_jax.training.companion import Companion, RunNetwork, Teacher
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import CrossEntropy, Forward, Term

_FIELDS = RATE | {
    "limit": whole(10, 2, 1000),
    "merge_share": share(0.4),
    "shrinkage": positive(1.5, 1e6),
    "discount": share_or_zero(0.3),
}
_MERGE_RATE_FACTOR = 0.2  # at the full rate, the student loses more than a short stage gives it
_RIDGE = 1e-5  # beside unit features, whose variances add up to less than 1


def merged_pair(task: int, limit: int) -> int:
    """Returns the number of the older of the two regions that `task` merges.

    They are the neighbours that stand for the fewest tasks, so that none is distilled often.
    """
    tasks_held, older = [1] * limit, 0
    for _ in range(limit, task):
        together = [one + other for one, other in itertools.pairwise(tasks_held)]
        older = together.index(min(together))
        tasks_held = [*tasks_held[:older], together[older], *tasks_held[older + 2 :], 1]
    return older + 1


def _pair_of(outcome: Outcome) -> list[Tree]:
    older = merged_pair(outcome.task, outcome.architecture.branches)
    return [branch(outcome.teacher, number) for number in (older, older + 1)]


def pair_features(pair: Tree, images: jax.Array, network: RunNetwork) -> tuple[jax.Array, Tree]:
    return jnp.hstack([l2_normalise(network(region, images).features) for region in pair]), None


def student_as_newest(before: Outcome) -> Tree:
    """Puts a copy of the pair's newer region where a stage trains it alone."""
    return with_branch(before.variables, before.architecture.branches, _pair_of(before)[1])


def student_in_place_of_pair(merged: Outcome) -> Tree:
    """Frees the last place, and starts the region there as a copy of the previous task's."""
    limit = merged.architecture.branches
    regions = [branch(merged.teacher, number + 1) for number in range(limit)]
    older, student = merged_pair(merged.task, limit), branch(merged.variables, limit)
    return with_branches(
        merged.variables, [*regions[: older - 1], student, *regions[older + 1 :], regions[-1]]
    )


def frozen_regions(task: int, limit: int) -> dict[int, int]:
    """Returns, for each region that `task` leaves as it was, its number before the task."""
    if task <= limit:
        return {number: number for number in range(1, task)}
    older = merged_pair(task, limit)
    return {number: number + (number > older) for number in range(1, limit) if number != older}


def balanced(limit: int, shrinkage: float, discount: float, trained: Outcome) -> Tree:
    return with_balanced_head(trained, frozen_regions(trained.task, limit), shrinkage, discount)


class PairPredictor(nn.Module):
    """Predicts both regions' features from the student's, as linearly as the head reads them."""

    @nn.compact
    def __call__(self, forward: Forward, mode: Mode) -> jax.Array:
        dense = nn.Dense(forward.teacher_features.shape[1], name="dense")
        return dense(l2_normalise(forward.features))


def fitted_predictor(before: Outcome, fresh: Tree) -> Tree:
    """Returns the best predictor for the student's start, which SGD would be too slow to find."""
    limit = before.architecture.branches
    regions, older = (
        np.split(head_inputs(before.as_teacher), limit, 1),
        merged_pair(before.task, limit),
    )
    student, pair = regions[older], np.hstack(regions[older - 1 : older + 1])
    centred = student - student.mean(0)
    covariance = centred.T @ centred / len(student) + _RIDGE * np.eye(student.shape[1], dtype="f")
    kernel = np.linalg.solve(covariance, centred.T @ pair / len(student))
    dense = {"kernel": kernel, "bias": (pair - student @ kernel).mean(0)}
    return {"params": {"dense": processes.on_first(lambda: dense)}}  # hosts may round otherwise


@dataclasses.dataclass(frozen=True)
class FeaturePrediction(Term):
    """The squared error of the predicted features, in which every class weighs alike."""

    name = "distillation"
    reads_teacher = True

    def __call__(self, forward: Forward) -> jax.Array:
        errors = jnp.square(forward.companion - forward.teacher_features).sum(1)
        return jnp.average(errors, weights=1 / forward.classes.counts[forward.labels])


@with_fields(_FIELDS)
def kept_regions(config: ConfigDict) -> Method:
    section, budget = config.kept_regions, epoch_budget(config)
    isolate = Stage(
        "isolate",
        budget,
        section.rate,
        (CrossEntropy(adjusted=True),),
        own_head="linear",
        conclude=functools.partial(balanced, section.limit, section.shrinkage, section.discount),
        tasks=range(1, section.limit + 1),
    )
    merge = Stage(
        "merge",
        share_of_budget(config, section.merge_share),
        section.rate * _MERGE_RATE_FACTOR,
        (FeaturePrediction(),),
        own_head="linear",
        weight_decay=0.0,  # it would outweigh a loss this small
        start=student_as_newest,
        conclude=student_in_place_of_pair,
        companion=Companion(PairPredictor(), start=fitted_predictor),
        teacher=Teacher(_pair_of, pair_features),
        tasks=range(section.limit + 1, sys.maxsize),
    )
    shorter = dataclasses.replace(isolate, epochs=max(1, budget - merge.epochs), tasks=merge.tasks)
    return Method(
        plain_architecture(config, "regions"),
        (isolate,),
        (isolate, merge, shorter),
        config.memory.size,
        grow=functools.partial(with_one_more_branch, limit=section.limit),
    )
