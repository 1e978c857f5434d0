"""Ends a task: chooses its exemplars, scores the network, and makes its snapshot."""

import numpy as np

from aspil_jax.heads.calibration import best_scale
from aspil_jax.incremental import metrics
from aspil_jax.incremental.regions import Regions
from aspil_jax.inference import cost
from aspil_jax.inference.classifier import Classifier
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.learners import part_activity, results
from aspil_jax.learners.memory import renewed_memory
from aspil_jax.learners.plan import Plan
from aspil_jax.models.variables import parameters_without_head
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskLog
from aspil_jax.system.stopwatch import working_seconds
from aspil_jax.training.outcome import Outcome


def task_snapshot(
    plan: Plan,
    task: int,
    outcome: Outcome,
    regions: Regions,
    previous: NetworkSnapshot | None,
    log: TaskLog,
) -> NetworkSnapshot:
    """Chooses the exemplars, scores the trained network, and returns the task's snapshot."""
    started = working_seconds()
    method, curriculum, seen = plan.method, plan.curriculum, outcome.seen_classes
    embedder = embedder_of(outcome.architecture, outcome.variables, outcome.branch_cache)
    memory, means, values = renewed_memory(method, outcome, embedder, previous)
    notes = method.take_notes(outcome) if method.take_notes else None
    embedding = embedder(curriculum.test_images(task).images)
    can_keep = part_activity.can_keep_revived_channels(method.stages(task))
    at_revival = previous.regions if previous and can_keep else None

    def answered_by(class_means: np.ndarray | None) -> metrics.Answered:
        logits = Classifier(seen, class_means).logits(embedding.features, embedding.logits)
        return plan.answered(logits, task)

    def accuracy_by(class_means: np.ndarray | None) -> metrics.Accuracy:
        return answered_by(class_means).scores(curriculum.task_sizes[:task]).accuracy

    answered, scale = answered_by(used_means := means if method.nearest_mean else None), 1.0
    # Only `learn` gives shares. An experiment's test images set nothing.
    if (shares := answered.shares) is not None and (counted := shares > 0).any():
        scale = best_scale(answered.logits[counted], answered.labels[counted], shares[counted])
    encoder = plan.encoding.encoder if plan.encoding else None
    kept = (outcome.variables, memory.images, values, used_means, notes)
    recorded = results.with_task(
        previous.results if previous else None,
        plan,
        answered._replace(logits=scale * answered.logits),
        memory.labels,
        plan.setup.precision,
        head_accuracy=accuracy_by(None) if outcome.architecture.names_classes else None,
        nearest_mean_accuracy=None if means is None else accuracy_by(means),
        inference_flops=cost.network_flops(outcome.architecture)
        + (cost.encoder_flops(encoder) if encoder else 0),
        memory_bytes=cost.bytes_of((kept, encoder and encoder.variables)),
        parameters=parameters_without_head(outcome.variables["params"])
        + (encoder.parameters if encoder else 0),
        **part_activity.slm_and_gbf_shares(embedding),
        **part_activity.channel_shares(outcome, regions, at_revival),
        steps=plan.steps_of(task, images=len(outcome.training_set.labels)),
        seconds=log.seconds | {"evaluate": working_seconds() - started},
        diagnosis=log.diagnoses or None,
    )
    return NetworkSnapshot(
        architecture=outcome.architecture,
        variables=outcome.variables,
        regions=regions,
        class_means=used_means,
        notes=notes,
        exemplar_values=values,
        logit_scale=scale,
        memory=memory,
        held_out_set=plan.held_out_set_after(task),
        config=plan.config.to_dict(),
        results=recorded,
        command=plan.command,
        confusion=answered.confusion,
        encoder=encoder,
    )
