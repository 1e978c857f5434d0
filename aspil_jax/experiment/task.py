"""Learns one task: its stages, then its exemplars and its score."""

import time

import jax
import numpy as np

from aspil_jax import processes, regions
from aspil_jax.checkpoint import RollingSnapshot, TaskSnapshot
from aspil_jax.data.images import LabelledImages
from aspil_jax.evaluation import Embedder, class_scores, unit_class_means
from aspil_jax.experiment import results
from aspil_jax.experiment.plan import Plan
from aspil_jax.experiment.supervisor import Supervisor
from aspil_jax.memory import choose_exemplars
from aspil_jax.metrics import Scores
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Network
from aspil_jax.models.pretrained import overlaid
from aspil_jax.models.variables import (
    channel_layout,
    fresh_variables,
    parameters_without_head,
    with_fresh_classes,
)
from aspil_jax.training.batches import task_images
from aspil_jax.training.loop import StageRun, Task


def learn_task(
    plan: Plan,
    previous: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> TaskSnapshot:
    """Learns the task after `previous`, from its start or from where it was `interrupted`."""
    number = previous.task + 1 if previous else 1
    old, seen = (plan.curriculum.classes_after(task) for task in (number - 1, number))
    memory = previous.memory if previous else plan.curriculum.train.of_classes(0, 0)
    training_set = plan.training_set(number, memory)
    capacity = max(map(plan.training_set_size, plan.tasks))
    images = task_images(training_set, capacity, plan.config.data.stream)
    fresh = fresh_variables(Network(plan.method.architecture), _key(plan, number, 0))
    if previous:  # the teacher shares the new head, which may have grown
        variables = with_fresh_classes(previous.variables, fresh, old)
    else:
        variables = overlaid(fresh, plan.pretrained)
    task = Task(number, images, old, seen, variables if previous else None, plan.pretrained)
    seconds = dict(interrupted.seconds) if interrupted else {}
    layout = channel_layout(Network(plan.method.architecture))["params"]
    masks = previous.regions if previous else regions.all_old(variables["params"], layout)
    variables, masks = _run_stages(plan, task, variables, masks, interrupted, supervisor, seconds)
    return processes.on_first(
        lambda: _conclude(plan, task, training_set, variables, masks, previous, seconds)
    )


def _key(plan: Plan, task: int, use: int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.PRNGKey(plan.config.seed), task), use)


def _conclude(
    plan: Plan,
    task: Task,
    training_set: LabelledImages,
    variables: Tree,
    masks: regions.Regions,
    previous: TaskSnapshot | None,
    seconds: dict[str, float],
) -> TaskSnapshot:
    """Chooses the exemplars, and scores the trained network."""
    started = time.monotonic()
    embedder = Embedder(plan.method.architecture, variables)
    memory, means = training_set.of_classes(0, 0), None
    if plan.method.memory_size is not None:
        memory, means = _remember(plan, task, training_set, embedder, previous)
    curriculum = plan.curriculum
    test = curriculum.test_images(task.number)
    features, logits, closed_shares = embedder(test.images)
    full_counts = curriculum.archive.held_out_counts if curriculum.archive else None

    def scored(class_means: np.ndarray | None) -> Scores:
        predicted = class_scores(features, logits, task.seen_classes, class_means).argmax(1)
        return Scores.of(predicted, test.labels, curriculum.task_sizes[: task.number], full_counts)

    used_means = means if plan.method.nearest_mean else None
    recorded = results.with_task(
        previous.results if previous else None,
        plan,
        scored(used_means),
        memory.labels,
        head_accuracy=scored(None).accuracy,
        nearest_mean_accuracy=None if means is None else scored(means).accuracy,
        parameters=parameters_without_head(variables["params"]),
        closed_share=(100 * closed_shares.mean(0)).tolist() if len(test.labels) else [],
        steps=plan.steps_of(task.number),
        seconds=seconds | {"evaluate": time.monotonic() - started},
    )
    archive = None
    if task.number == plan.tasks[-1]:
        archive = curriculum.final_archive(plan.config.data.kept_validation)
    architecture, config = plan.method.architecture, plan.config.to_dict()
    return TaskSnapshot(architecture, variables, masks, memory, used_means, archive, config, recorded)


def _run_stages(
    plan: Plan,
    task: Task,
    variables: Tree,
    masks: regions.Regions,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
    seconds: dict[str, float],
) -> tuple[Tree, regions.Regions]:
    stages = plan.method.stages(task.number)
    for place in range(interrupted.stage if interrupted else 0, len(stages)):
        run = StageRun(plan.setup, stages[place], task, _key(plan, task.number, place + 1))
        state = run.first_state(variables, masks)
        if interrupted and place == interrupted.stage:
            state = interrupted.state_like(run.trimmed(state, interrupted.steps_done))
        state = supervisor.finish(run, state, task.number, place, seconds)
        variables, masks = state.main.variables, state.regions
    return variables, masks


def _remember(
    plan: Plan,
    task: Task,
    candidates: LabelledImages,
    embedder: Embedder,
    previous: TaskSnapshot | None,
) -> tuple[LabelledImages, np.ndarray]:
    """The new memory, and its class means."""
    features = embedder(candidates.images).features
    exemplars = len(previous.memory.labels) if previous else 0
    kept = choose_exemplars(candidates, features, exemplars, plan.method.memory_size or 0)
    memory = candidates.take(kept)
    means = np.zeros((task.seen_classes, features.shape[1]), np.float32)
    if previous and previous.class_means is not None:
        means[: task.old_classes] = previous.class_means
    # A class that keeps no exemplar keeps the mean of the last images it had.
    means = unit_class_means(features, candidates.labels, means)
    return memory, unit_class_means(features[kept], memory.labels, means)
