"""Learns one task by solving a head on an encoder's features."""

import time
from typing import NamedTuple

import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, unit_rows
from aspil_jax.data.photo_groups import grouping, shares_of
from aspil_jax.heads.calibration import best_scale
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import Basis, Head, HeadSettings, solved, with_penalty
from aspil_jax.heads.leave_out import MOST_LEFT_OUT
from aspil_jax.incremental.metrics import LEFT_OUT, Answered
from aspil_jax.inference import cost
from aspil_jax.learners import results
from aspil_jax.learners.course import Course
from aspil_jax.storage.snapshots import HeadSnapshot, RollingSnapshot, TaskSnapshot
from aspil_jax.system.terminal import note

_UNTESTED_SCALE = 10.0  # for scores from 0 to 1, when no image could be left out
_LEFT_OUT_OF_MANY = 1000  # once the images outnumber the ridge's width, each one costs most


class Calibrated(NamedTuple):
    head: Head
    basis: Basis | None
    logit_scale: float
    answered: Answered  # the held-out images if every class has some, and else the left-out ones


def calibrated(
    settings: HeadSettings,
    memory: LabelledImages,
    held_out_set: HeldOutSet | None,
    scored_on: str,
    basis: Basis | None,
) -> Calibrated:
    """Solves the head, and calibrates it on the user's validation images or on left-out ones."""
    groups = held_out_set and grouping(held_out_set, memory)
    images, classes = Distinct.of(memory, groups and groups.of_memory), memory.labels.max() + 1
    held_out = held_out_set.held_out if held_out_set else memory.take(np.s_[:0])
    shares, calibrates = (groups.shares, groups.calibrates) if groups else np.zeros((2, 0), bool)
    covers_all = len(np.unique(held_out.labels[shares > 0])) == classes
    most = _LEFT_OUT_OF_MANY if 0 < settings.width < len(images.labels) else MOST_LEFT_OUT
    head, basis, (places, left_out) = solved(
        settings, images, basis, 0 if covers_all and calibrates.any() else most
    )
    labels, scores = images.labels[places], head.scores(unit_rows(held_out.images))
    left_out_shares, scale = shares_of(labels, images.groups[places]), _UNTESTED_SCALE
    if calibrates.any():
        scale = best_scale(scores[calibrates], held_out.labels[calibrates], shares[calibrates])
    elif len(labels):
        scale = best_scale(left_out, labels, left_out_shares)
    answered = Answered(scale * left_out, labels, LEFT_OUT, left_out_shares)
    if held_out_set and covers_all:
        counts = held_out_set.held_out_counts
        answered = Answered(scale * scores, held_out.labels, scored_on, shares, counts)
    return Calibrated(head, basis, scale, answered)


def learn_task(
    course: Course,
    settings: HeadSettings,
    previous: TaskSnapshot | None,
    adapted: RollingSnapshot | None,
) -> HeadSnapshot:
    """Learns the task after `previous`. `adapted` is the end of the stage that trained adapters."""
    assert course.encoding
    curriculum, encoder, started = course.curriculum, course.encoding.encoder, time.monotonic()
    new = curriculum.new_images(task := previous.task + 1 if previous else 1)
    memory = previous.memory.joined(new) if previous else new
    settings = with_penalty(settings, Distinct.of(new if len(new.labels) else memory))
    basis = previous.basis if isinstance(previous, HeadSnapshot) else None
    head, basis, scale, answered = calibrated(
        settings, memory, curriculum.held_out_set, curriculum.scored_on, basis
    )
    if course.command == "train":
        test = unit_rows(curriculum.test_images(task).images)
        answered = course.answered(scale * head.scores(test), task)
    elif answered.scored_on == LEFT_OUT and len(curriculum.test.labels):
        note(
            f"Some classes have no {curriculum.scored_on} images but copies of their training "
            "images, or none. So all are scored by leaving one photo out."
        )
    projected = 0 if head.projection is None else head.projection.size
    recorded = results.with_task(
        previous.results if previous else None,
        course,
        answered,
        memory.labels,
        "float32",
        head_accuracy=answered.scores(curriculum.task_sizes[:task]).accuracy,
        inference_flops=cost.encoder_flops(encoder)
        + 2 * sum(m.size for m in head if m is not None),
        memory_bytes=cost.bytes_of((head, memory.images, encoder.variables)),
        parameters=encoder.parameters + projected,
        steps=adapted.steps_done if adapted else 0,
        seconds=(adapted.log.seconds if adapted else {}) | {"solve": time.monotonic() - started},
    )
    return HeadSnapshot(
        settings=settings,
        solved_head=head,
        basis=basis,
        logit_scale=scale,
        memory=memory,
        held_out_set=course.held_out_set_after(task),
        config=course.config.to_dict(),
        results=recorded,
        command=course.command,
        confusion=answered.confusion,
        encoder=encoder,
    )
