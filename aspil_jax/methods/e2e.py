"""End-to-end incremental learning (Castro et al., 2018): distillation by task, then balance.

Departures from the source: the balanced stage takes each new class's first images instead of herded
ones, at a tenth of the rate, with no gradient noise or extra augmentation.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import share
from aspil_jax.data.images import places_in_class
from aspil_jax.methods.entry import RATE_AND_HEAD, with_fields
from aspil_jax.methods.method import Method, epoch_budget, one_stage, share_of_budget
from aspil_jax.training import losses
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import CrossEntropy, Forward, Term

_TEMPERATURE = 2.0
_BALANCED_RATE = 0.1  # as a share of the first stage's rate


def _log_softmax_by_task(logits: jax.Array, task_starts: jax.Array) -> jax.Array:
    by_class, tasks = logits.T, len(task_starts)
    largest = jax.ops.segment_max(jax.lax.stop_gradient(by_class), task_starts, tasks)
    by_class -= largest[task_starts]
    totals = jax.ops.segment_sum(jnp.exp(by_class), task_starts, tasks)
    return (by_class - jnp.log(totals[task_starts])).T


@dataclasses.dataclass(frozen=True)
class TaskDistillation(Term):
    """The sum of one soft cross-entropy for each earlier task's classes."""

    name = "distillation"
    reads_teacher = True
    new_task_too: bool = False

    def __call__(self, forward: Forward) -> jax.Array:
        classes = forward.classes
        student, teacher = (
            _log_softmax_by_task(logits / _TEMPERATURE, classes.task_starts)
            for logits in (forward.logits, forward.teacher_logits)
        )
        is_distilled = losses.between(
            student, 0, classes.seen if self.new_task_too else classes.old
        )
        return -jnp.where(is_distilled, jnp.exp(teacher) * student, 0.0).sum(-1).mean()


def balanced(labels: np.ndarray, exemplars: int) -> np.ndarray:
    """Returns a mask that caps every class at the size of the largest class in the memory."""
    most = np.bincount(labels[:exemplars]).max() if exemplars else len(labels)
    return places_in_class(labels) < most


@with_fields(RATE_AND_HEAD | {"balanced_share": share(0.2)})
def e2e(config: ConfigDict) -> Method:
    section = config.e2e
    epochs = share_of_budget(config, section.balanced_share)
    stages = (
        Stage(
            "train",
            max(1, epoch_budget(config) - epochs),
            section.rate,
            (CrossEntropy(), TaskDistillation()),
        ),
        Stage(
            "balance",
            epochs,
            section.rate * _BALANCED_RATE,
            (CrossEntropy(), TaskDistillation(new_task_too=True)),
            own_teacher=True,
            subset=balanced,
        ),
    )
    return dataclasses.replace(one_stage(config, section.rate, section.head), later_tasks=stages)
