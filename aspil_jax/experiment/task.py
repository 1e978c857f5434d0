"""Learns one task: its stages, then its exemplars and its score."""

import dataclasses
import functools
import time

import jax
import numpy as np

from aspil_jax.data.images import LabelledImages
from aspil_jax.experiment import part_activity, results
from aspil_jax.experiment.diagnosis import Diagnosis, diagnose
from aspil_jax.experiment.plan import Plan
from aspil_jax.experiment.supervisor import Supervisor
from aspil_jax.incremental import metrics
from aspil_jax.incremental.exemplars import choose_exemplars
from aspil_jax.incremental.regions import Regions, all_old
from aspil_jax.inference.classifier import class_scores, unit_class_means
from aspil_jax.inference.embedder import Embedder
from aspil_jax.models.backbones.pretrained import overlaid
from aspil_jax.models.network import Network
from aspil_jax.models.variables import (
    channel_layout,
    fresh_variables,
    parameters_without_head,
    with_fresh_classes,
)
from aspil_jax.storage.snapshots import RollingSnapshot, TaskLog, TaskSnapshot
from aspil_jax.system import processes
from aspil_jax.training.batches import task_images
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.stage import Outcome


def learn_task(
    plan: Plan,
    previous: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> TaskSnapshot:
    """Learns the task after `previous`, from its start or from where it was `interrupted`."""
    number = previous.task + 1 if previous else 1
    outcome = _before_training(plan, number, previous)
    capacity = max(map(plan.training_set_size, plan.tasks))
    task = Task(
        number,
        task_images(outcome.training_set, capacity, plan.config.data.stream),
        outcome.old_classes,
        outcome.seen_classes,
        teacher=outcome.variables if previous else None,
        pretrained=plan.pretrained,
        exemplars=outcome.exemplars,
        task_sizes=plan.curriculum.task_sizes[:number],
        notes=outcome.notes,
    )
    log = interrupted.log if interrupted else TaskLog()
    layout = channel_layout(Network(plan.method.architecture))["params"]
    regions = previous.regions if previous else all_old(outcome.variables["params"], layout)
    stages = plan.method.stages(number)
    for place in range(interrupted.stage if interrupted else 0, len(stages)):
        run = StageRun(plan.setup, stages[place], task, _key(plan, number, place + 1))
        state = run.first_state(outcome.variables, regions)
        if interrupted and place == interrupted.stage:
            state = interrupted.state_like(run.trimmed(state, interrupted.steps_done))
        state = supervisor.finish(run, state, number, place, log)
        outcome, regions = dataclasses.replace(outcome, variables=state.learned), state.regions
        if conclude := run.stage.conclude:
            variables = processes.on_first(functools.partial(conclude, outcome))
            outcome = dataclasses.replace(outcome, variables=variables)
        if found := processes.on_first(functools.partial(_diagnosis, plan, number, outcome)):
            log.diagnoses[run.stage.name] = found
            supervisor.progress.diagnosis(number, run.stage.name, found)
    return processes.on_first(lambda: _task_snapshot(plan, number, outcome, regions, previous, log))


def _diagnosis(plan: Plan, task: int, outcome: Outcome) -> Diagnosis | None:
    return diagnose(plan, task, outcome) if plan.config.train.diagnose else None


def _key(plan: Plan, task: int, use: int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.PRNGKey(plan.config.seed), task), use)


def _before_training(plan: Plan, task: int, previous: TaskSnapshot | None) -> Outcome:
    old, seen = (plan.curriculum.classes_after(number) for number in (task - 1, task))
    memory = previous.memory if previous else plan.curriculum.train.of_classes(0, 0)
    network = Network(plan.method.architecture)
    fresh = fresh_variables(network, _key(plan, task, 0))
    if previous:  # the teacher shares the new head, which may have grown
        variables = with_fresh_classes(previous.variables, fresh, channel_layout(network), old)
    else:
        variables = overlaid(fresh, plan.pretrained)
    training_set, notes = plan.training_set(task, memory), previous.notes if previous else None
    return Outcome(
        network.architecture, variables, training_set, len(memory.labels), old, seen, notes
    )


def _task_snapshot(
    plan: Plan,
    task: int,
    outcome: Outcome,
    regions: Regions,
    previous: TaskSnapshot | None,
    log: TaskLog,
) -> TaskSnapshot:
    """Chooses the exemplars, scores the trained network, and returns the task's snapshot."""
    started = time.monotonic()
    method, curriculum, seen = plan.method, plan.curriculum, outcome.seen_classes
    embedder = Embedder(method.architecture, outcome.variables)
    memory, means = outcome.training_set.of_classes(0, 0), None
    if method.memory_size is not None:
        memory, means = _update_memory(outcome, method.memory_size, embedder, previous)
    notes = method.take_notes(outcome) if method.take_notes else None
    test = curriculum.test_images(task)
    embedding = embedder(test.images)
    stages = method.stages(task)
    can_keep = any(stage.revival for stage in stages) and any(stage.split for stage in stages)
    at_revival = previous.regions if previous and can_keep else None

    def predicted(class_means: np.ndarray | None) -> np.ndarray:
        return class_scores(embedding.features, embedding.logits, seen, class_means).argmax(1)

    def scored(class_means: np.ndarray | None) -> metrics.Scores:
        return plan.scores(predicted(class_means), task)

    used_means = means if method.nearest_mean else None
    recorded = results.with_task(
        previous.results if previous else None,
        plan,
        scored(used_means),
        memory.labels,
        head_accuracy=scored(None).accuracy if method.architecture.names_classes else None,
        nearest_mean_accuracy=None if means is None else scored(means).accuracy,
        parameters=parameters_without_head(outcome.variables["params"]),
        **part_activity.slm_and_gbf_shares(embedding),
        **part_activity.channel_shares(outcome, regions, at_revival),
        steps=plan.steps_of(task),
        seconds=log.seconds | {"evaluate": time.monotonic() - started},
        diagnosis=log.diagnoses or None,
    )
    held_out_set = None
    if task == plan.tasks[-1]:
        held_out_set = curriculum.final_held_out_set(plan.config.data.kept_validation)
    return TaskSnapshot(
        method.architecture,
        outcome.variables,
        regions,
        memory,
        used_means,
        held_out_set,
        plan.config.to_dict(),
        recorded,
        plan.command,
        notes,
        metrics.confusion(predicted(used_means), test.labels, seen),
    )


def _update_memory(
    outcome: Outcome, budget: int, embedder: Embedder, previous: TaskSnapshot | None
) -> tuple[LabelledImages, np.ndarray]:
    """Returns the new exemplar memory, and its [classes, features] class means."""
    candidates = outcome.training_set
    features = embedder(candidates.images).features
    kept = choose_exemplars(candidates, features, outcome.exemplars, budget)
    memory = candidates.take(kept)
    means = np.zeros((outcome.seen_classes, features.shape[1]), np.float32)
    if previous and previous.class_means is not None:
        means[: outcome.old_classes] = previous.class_means
    # A class that keeps no exemplar keeps the mean of the last images it had.
    means = unit_class_means(features, candidates.labels, means)
    return memory, unit_class_means(features[kept], memory.labels, means)
