"""Learns one task: runs its stages, or solves its head in closed form."""

import dataclasses
import functools
import time
from typing import NamedTuple

import jax
import numpy as np

from aspil_jax.experiment.diagnosis import Diagnosis, diagnose
from aspil_jax.experiment.memory import with_exemplar_values
from aspil_jax.experiment.plan import Plan
from aspil_jax.experiment.supervisor import Supervisor
from aspil_jax.experiment.task_snapshot import task_snapshot
from aspil_jax.incremental.regions import Regions, all_old
from aspil_jax.models.backbones.pretrained import overlaid
from aspil_jax.models.network import Network, parameter_layout
from aspil_jax.models.variables import (
    channel_layout,
    fresh_variables,
    with_fresh_classes,
)
from aspil_jax.storage.snapshots import RollingSnapshot, TaskLog, TaskSnapshot
from aspil_jax.system import processes
from aspil_jax.training.batches import task_images
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.state import TrainState


class Trained(NamedTuple):
    """What a task's stages leave behind."""

    outcome: Outcome
    regions: Regions
    log: TaskLog
    last_state: TrainState | None


def learn_task(
    plan: Plan,
    previous: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> TaskSnapshot:
    """Learns the task after `previous`, from its start or from where it was `interrupted`."""
    number = previous.task + 1 if previous else 1
    if plan.method.solve:
        log = interrupted.log if interrupted else TaskLog()
        return processes.on_first(lambda: _solved_snapshot(plan, number, previous, log))
    outcome, regions, log, _ = train_stages(plan, previous, interrupted, supervisor)
    return processes.on_first(lambda: task_snapshot(plan, number, outcome, regions, previous, log))


def train_stages(
    plan: Plan,
    previous: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> Trained:
    """Runs the remaining stages of the task after `previous`."""
    number = previous.task + 1 if previous else 1
    outcome = _before_training(plan, number, previous)
    capacity = max(map(plan.training_set_size, plan.tasks))
    task = Task(
        number,
        task_images(outcome.training_set, capacity, plan.config.data.stream),
        outcome.old_classes,
        outcome.seen_classes,
        teacher=outcome.teacher,
        pretrained=plan.pretrained,
        exemplars=outcome.exemplars,
        task_sizes=plan.curriculum.task_sizes[:number],
        notes=outcome.notes,
        exemplar_values=_padded(
            outcome.exemplar_values, min(plan.method.memory_size or 0, capacity)
        ),
    )
    log = interrupted.log if interrupted else TaskLog()
    layout = parameter_layout(plan.method.architecture)
    regions = previous.regions if previous else all_old(outcome.variables["params"], layout)
    stages, state = plan.method.stages(number), None
    for place, stage in enumerate(stages):
        run = StageRun(plan.setup, stage, task, _key(plan, number, place + 1))
        if interrupted and place < interrupted.stage:
            # The next stage needs only this companion's shape, since the snapshot has the values.
            stays = stage.companion and not run.companion_steps
            companion = run.first_state(outcome, regions).companion if stays else None
            outcome = dataclasses.replace(outcome, companion=companion)
            continue
        state = run.first_state(outcome, regions)
        if interrupted and place == interrupted.stage:
            state = interrupted.state_like(run.trimmed(state, interrupted.steps_done))
        state = supervisor.finish(run, state, number, place, log)
        outcome = dataclasses.replace(outcome, variables=state.learned, companion=state.companion)
        regions = state.regions
        if conclude := run.stage.conclude:
            variables = processes.on_first(functools.partial(conclude, outcome))
            outcome = dataclasses.replace(outcome, variables=variables)
        if found := processes.on_first(functools.partial(_diagnosis, plan, number, outcome)):
            log.diagnoses[run.stage.name] = found
            supervisor.progress.diagnosis(number, run.stage.name, found)
    return Trained(outcome, regions, log, state)


def _padded(values: np.ndarray | None, rows: int) -> np.ndarray | None:
    """Adds rows of zeros, at least one, so that all tasks share a shape."""
    if values is None:
        return None
    padding = np.zeros((max(rows - len(values), 0) + 1, *values.shape[1:]), values.dtype)
    return np.concatenate([values, padding])


def _solved_snapshot(
    plan: Plan, task: int, previous: TaskSnapshot | None, log: TaskLog
) -> TaskSnapshot:
    assert plan.method.solve
    outcome, started = _before_training(plan, task, previous), time.monotonic()
    solution = plan.method.solve(outcome)
    log.seconds["solve"] = time.monotonic() - started
    outcome = dataclasses.replace(outcome, variables=solution.variables)
    return task_snapshot(plan, task, outcome, {}, previous, log, solution)


def _diagnosis(plan: Plan, task: int, outcome: Outcome) -> Diagnosis | None:
    return diagnose(plan, task, outcome) if plan.config.train.diagnose else None


def _key(plan: Plan, task: int, use: int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.PRNGKey(plan.config.seed), task), use)


def _before_training(plan: Plan, task: int, previous: TaskSnapshot | None) -> Outcome:
    old, seen = (plan.curriculum.classes_after(number) for number in (task - 1, task))
    memory = previous.memory if previous else plan.curriculum.train.of_classes(0, 0)
    network = Network(plan.method.architecture)
    fresh = fresh_variables(network, _key(plan, task, 0))
    training_set = plan.training_set(task, memory)
    if not previous:
        variables = overlaid(fresh, plan.pretrained)
        return Outcome(network.architecture, variables, training_set, 0, old, seen, None)
    # The teacher shares the new head, which may have grown.
    variables = with_fresh_classes(previous.variables, fresh, channel_layout(network), old)
    exemplars, notes = len(memory.labels), previous.notes
    before = Outcome(
        network.architecture, variables, training_set, exemplars, old, seen, notes, variables
    )
    return with_exemplar_values(plan.method, before, previous)
