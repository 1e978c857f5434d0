"""Ends a task: chooses its exemplars, scores the network, and makes its snapshot."""

import functools
from collections.abc import Callable

import numpy as np

from aspil_jax.incremental import metrics
from aspil_jax.incremental.regions import Regions
from aspil_jax.inference import cost
from aspil_jax.inference.classifier import Classifier
from aspil_jax.inference.embedder import Embedder
from aspil_jax.learners import part_activity, results
from aspil_jax.learners.memory import Memory, renewed_memory
from aspil_jax.learners.plan import Plan
from aspil_jax.models.variables import (
    parameters_without_head,
)
from aspil_jax.storage.snapshots import TaskLog, TaskSnapshot
from aspil_jax.system.stopwatch import working_seconds
from aspil_jax.system.terminal import note
from aspil_jax.training.outcome import Outcome, Solution


def task_snapshot(
    plan: Plan,
    task: int,
    outcome: Outcome,
    regions: Regions,
    previous: TaskSnapshot | None,
    log: TaskLog,
    solution: Solution | None = None,
) -> TaskSnapshot:
    """Chooses the exemplars, scores the trained network, and returns the task's snapshot."""
    started = working_seconds()
    method, curriculum, seen = plan.method, plan.curriculum, outcome.seen_classes
    embedder = Embedder(outcome.architecture, outcome.variables, outcome.branch_cache)
    memory, means, values = (
        Memory(outcome.training_set)
        if solution
        else renewed_memory(method, outcome, embedder, previous)
    )
    notes = method.take_notes(outcome) if method.take_notes else None
    test = curriculum.test_images(task)
    embedding = embedder(test.images)
    can_keep = part_activity.can_keep_revived_channels(method.stages(task))
    at_revival = previous.regions if previous and can_keep else None

    def logits_by(class_means: np.ndarray | None) -> np.ndarray:
        return Classifier(seen, class_means).logits(embedding.features, embedding.logits)

    def accuracy_by(class_means: np.ndarray | None) -> metrics.Accuracy:
        return plan.scores(logits_by(class_means).argmax(1), task).accuracy

    used_means, sizes = means if method.nearest_mean else None, curriculum.task_sizes[:task]
    scores_of: Callable[[np.ndarray], metrics.Scores]
    if solution and plan.command == "learn" and len(np.unique(test.labels)) < seen:
        if len(test.labels):
            note("Some classes have no held-out images, so all are scored by leaving one out.")
        logits, labels, scored_on = (
            solution.left_out_logits,
            solution.left_out.labels,
            metrics.LEFT_OUT,
        )
        scores_of = functools.partial(metrics.Scores.of, labels=labels, task_sizes=sizes)
        head_accuracy = scores_of(logits.argmax(1)).accuracy
    else:
        logits, labels, scored_on = logits_by(used_means), test.labels, curriculum.scored_on
        scores_of = functools.partial(plan.scores, task=task)
        head_accuracy = accuracy_by(None) if outcome.architecture.names_classes else None
    encoder = plan.encoding.encoder if plan.encoding else None
    kept = (outcome.variables, memory.images, values, used_means, notes)
    recorded = results.with_task(
        previous.results if previous else None,
        plan,
        scores_of(logits.argmax(1)),
        scored_on,
        memory.labels,
        head_accuracy=head_accuracy,
        nearest_mean_accuracy=None if means is None else accuracy_by(means),
        top5_accuracy=scores_of(metrics.best_of_five(logits, labels)).accuracy,
        task_aware_accuracy=scores_of(metrics.best_in_own_task(logits, labels, sizes)).accuracy,
        inference_flops=cost.inference_flops(outcome.architecture, encoder),
        memory_bytes=cost.bytes_of((kept, encoder and encoder.variables)),
        calibration_error=metrics.calibration_error(logits, labels),
        parameters=parameters_without_head(outcome.variables["params"])
        + (encoder.parameters if encoder else 0),
        **part_activity.slm_and_gbf_shares(embedding),
        **part_activity.channel_shares(outcome, regions, at_revival),
        steps=plan.steps_of(task, images=len(outcome.training_set.labels)),
        seconds=log.seconds | {"evaluate": working_seconds() - started},
        diagnosis=log.diagnoses or None,
    )
    held_out_set = None
    if task == plan.tasks[-1]:
        held_out_set = curriculum.final_held_out_set(plan.config.data.kept_validation)
    return TaskSnapshot(
        outcome.architecture,
        outcome.variables,
        regions,
        memory,
        used_means,
        held_out_set,
        plan.config.to_dict(),
        recorded,
        plan.command,
        notes,
        metrics.confusion(logits.argmax(1), labels, seen),
        encoder,
        exemplar_values=values,
    )
