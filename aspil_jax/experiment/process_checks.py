"""Checks that the processes of one run have the same config and the same data."""

import zlib

import jax
from ml_collections import ConfigDict

from aspil_jax.config.values import differences, resolve
from aspil_jax.data.images import keys_of
from aspil_jax.errors import InputError
from aspil_jax.learners.course import Course, encoding_of, feature_cache_of
from aspil_jax.learners.plan import Plan
from aspil_jax.learners.tasks import course_of
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import processes
from aspil_jax.system.terminal import bulleted


def require_same_config(config: ConfigDict) -> None:
    first = resolve(processes.on_first(config.to_dict))

    def compare() -> None:
        changed = differences(first, config, "in process 0", f"in process {jax.process_index()}")
        if changed:
            raise InputError(f"Give every process the same config.{bulleted(changed.values())}")

    processes.on_all(compare)


def shared_plan(config: ConfigDict, folder: Workdir, deadline: float) -> Course:
    """Returns the plan, which every process makes for itself.

    The first process goes first, so that a shared `data.dir` is downloaded into once, and a
    shared feature cache is filled once.
    """
    has_encoder = config.model.encoder and processes.on_first(folder.checkpoints.revisions)
    saved = processes.on_first(folder.snapshot) if has_encoder else None

    def local_plan() -> Course:
        return course_of(
            config, encoding_of(config, saved, feature_cache_of(config, folder), deadline)
        )

    early = processes.on_all(lambda: local_plan() if processes.is_first() else None)
    plan = processes.on_all(lambda: early or local_plan())
    if jax.process_count() > 1:
        _require_same_plan(plan)
    return plan


def _require_same_plan(plan: Course) -> None:
    """Raises if equal configs gave the processes different settings or training data."""
    setup = plan.setup if isinstance(plan, Plan) else None
    images, labels = plan.curriculum.train
    local = {
        "train.precision": setup and setup.precision,
        "train.steps_per_dispatch": setup and setup.steps_per_dispatch,
        "the training data": [zlib.crc32(array.tobytes()) for array in (keys_of(images), labels)],
    }
    first = processes.on_first(lambda: local)

    def compare() -> None:
        if changed := ", ".join(name for name in local if local[name] != first[name]):
            raise InputError(f"Process {jax.process_index()} differs from process 0 in {changed}.")

    processes.on_all(compare)
