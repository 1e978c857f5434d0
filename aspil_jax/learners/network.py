"""Learns one task by running its stages on a network."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from aspil_jax.incremental.regions import Regions, all_old
from aspil_jax.learners.diagnosis import Diagnosis, diagnose
from aspil_jax.learners.plan import Plan
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.learners.task_snapshot import task_snapshot
from aspil_jax.learners.task_start import before_training, task_key
from aspil_jax.models.network import parameter_declarations
from aspil_jax.storage.snapshots import NetworkSnapshot, RollingSnapshot, TaskLog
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
    previous: NetworkSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> NetworkSnapshot:
    """Learns the task after `previous`, from its start or from where it was `interrupted`."""
    number = previous.task + 1 if previous else 1
    outcome, regions, log, _ = train_stages(plan, previous, interrupted, supervisor)
    return processes.on_first(lambda: task_snapshot(plan, number, outcome, regions, previous, log))


def train_stages(
    plan: Plan,
    previous: NetworkSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> Trained:
    """Runs the remaining stages of the task after `previous`."""
    number = previous.task + 1 if previous else 1
    plan.branch_cache.start_task()
    outcome = before_training(plan, number, previous)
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
            outcome.exemplar_values,
            min(plan.method.memory_budget(len(plan.curriculum.class_names)), capacity),
        ),
        teacher_architecture=outcome.teacher_architecture,
    )
    log = interrupted.log if interrupted else TaskLog()
    setup = dataclasses.replace(plan.setup, architecture=outcome.architecture)
    regions = all_old(outcome.variables["params"], parameter_declarations(outcome.architecture))
    if previous and outcome.architecture == outcome.teacher_architecture:
        regions = previous.regions
    stages, state = plan.method.stages(number), None
    for place, stage in enumerate(stages):
        run = StageRun(setup, stage, task, task_key(plan, number, place + 1))
        if interrupted and place < interrupted.stage:
            # The next stage needs only this companion's shape, since the snapshot has the values.
            stays = stage.companion and not run.companion_steps
            companion = run.first_state(outcome, regions).companion_variables if stays else None
            outcome = dataclasses.replace(outcome, companion=companion)
            continue
        state = run.first_state(outcome, regions)
        if interrupted and place == interrupted.stage:
            state = interrupted.state_like(run.trimmed(state, interrupted.steps_done))
        state = supervisor.finish(run, state, number, place, log)
        variables, regions = run.learned(state), regions | state.regions
        outcome = dataclasses.replace(
            outcome, variables=variables, companion=state.companion_variables
        )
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


def _diagnosis(plan: Plan, task: int, outcome: Outcome) -> Diagnosis | None:
    return diagnose(plan, task, outcome) if plan.config.train.diagnose else None
