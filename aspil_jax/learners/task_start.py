"""What a task starts from: its training set, and the previous network carried over."""

import dataclasses

import jax

from aspil_jax.learners.memory import with_exemplar_values
from aspil_jax.learners.plan import Plan
from aspil_jax.models.backbones.pretrained import overlaid
from aspil_jax.models.channels import Tree
from aspil_jax.models.growth import carried_over
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import fresh_variables
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.training.outcome import Outcome


def task_key(plan: Plan, task: int, use: int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.PRNGKey(plan.config.seed), task), use)


def before_training(plan: Plan, task: int, previous: NetworkSnapshot | None) -> Outcome:
    old, seen = (plan.curriculum.classes_after(number) for number in (task - 1, task))
    memory = previous.memory if previous else plan.curriculum.train.of_classes(0, 0)

    def variables_of(architecture: Architecture) -> Tree:
        fresh = fresh_variables(Network(architecture), task_key(plan, task, 0))
        if not previous:
            return overlaid(fresh, plan.pretrained)
        return carried_over(previous.variables, previous.architecture, fresh, architecture, old)

    architecture = plan.architecture_of(task)
    before = Outcome(
        architecture,
        variables_of(architecture),
        plan.training_set(task, memory),
        len(memory.labels),
        old,
        seen,
        notes=previous.notes if previous else None,
        task=task,
        branch_cache=plan.branch_cache,
    )
    if not previous:
        return before
    # The teacher shares the new head's capacity, which may have grown.
    earlier = plan.architecture_of(task - 1)
    teacher = before.variables if earlier == architecture else variables_of(earlier)
    before = dataclasses.replace(before, teacher=teacher, teacher_architecture=earlier)
    return with_exemplar_values(plan.method, before, previous)
