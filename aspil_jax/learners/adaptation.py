"""Trains an encoder's adapters on the first task, after which the encoder is frozen for good."""

import dataclasses

from ml_collections import ConfigDict

from aspil_jax.inference.encoding import Encoding
from aspil_jax.learners.course import Course
from aspil_jax.learners.network import train_stages
from aspil_jax.learners.plan import Plan, with_room_for
from aspil_jax.learners.step_settings import setup_of
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import Method, SolvedMethod
from aspil_jax.models.encoders.as_backbone import as_backbone, with_adapters_of
from aspil_jax.models.encoders.encoder import has_adapters
from aspil_jax.models.network import Architecture
from aspil_jax.storage.snapshots import RollingSnapshot
from aspil_jax.system import processes
from aspil_jax.training.stage import Stage


def awaited_stage(config: ConfigDict, encoding: Encoding | None) -> Stage | None:
    """Returns the stage that has yet to change the encoder, which must not run until then."""
    method = declare_method(config)
    is_plain = encoding and not has_adapters(encoding.encoder.variables)
    return method.adapter_stage if is_plain and isinstance(method, SolvedMethod) else None


def adapter_plan(course: Course) -> Plan | None:
    """Returns any plan that trains adapters, with RanPAC's head, augmentation and schedule."""
    config, curriculum, encoding = course.config, course.curriculum, course.encoding
    if not encoding or not (stage := awaited_stage(config, encoding)):
        return None
    on_pixels = Architecture("vit", 0, "plain", "cosine", sum(config.data.task_sizes))
    on_pixels = with_room_for(on_pixels, len(curriculum.class_names))
    architecture, weights = as_backbone(encoding.encoder, on_pixels, has_adapters=True)
    method = Method(architecture, (stage,), (), memory_size=None)
    setup = dataclasses.replace(
        setup_of(config, method, "photo"), schedule="cosine", precision=encoding.precision
    )
    return Plan(config, curriculum, course.command, None, method, setup, 0, weights)


def with_adapted_encoder(
    course: Course, plan: Plan, interrupted: RollingSnapshot | None, supervisor: Supervisor
) -> tuple[Course, RollingSnapshot]:
    """Returns the course on the adapted encoder's features, and the snapshot of the stage's end."""
    assert course.encoding
    outcome, _, log, state = train_stages(plan, None, interrupted, supervisor)
    assert state
    # Encoding may take longer than the training did, and a stop there must not undo it.
    supervisor.save(ended := RollingSnapshot(1, 0, log, RollingSnapshot.arrays_of(state)))
    encoding = course.encoding.using(with_adapters_of(outcome.variables, course.encoding.encoder))
    curriculum = processes.on_first(lambda: course.curriculum.encoded(encoding.with_progress))
    return dataclasses.replace(course, curriculum=curriculum, encoding=encoding), ended
