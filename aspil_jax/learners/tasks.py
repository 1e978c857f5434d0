"""Learns a plan's tasks in turn, and saves each."""

import contextlib
import functools
import math

from aspil_jax.learners import closed_form, network
from aspil_jax.learners.adaptation import with_adapted_encoder
from aspil_jax.learners.plan import Plan
from aspil_jax.learners.progress import Progress
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.report.publish import publish
from aspil_jax.storage.snapshots import RollingSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import heap, processes


def learn_remaining(
    plan: Plan, folder: Workdir | None, snapshot: TaskSnapshot | None, deadline: float = math.inf
) -> TaskSnapshot | None:
    """Learns the plan's tasks after `snapshot`, and saves them in any `folder`, which is locked."""
    plan.curriculum.require_classes(snapshot.class_names if snapshot else [])
    first = snapshot.task + 1 if snapshot else 1
    checkpoints = folder.checkpoints if folder else None
    interrupted = processes.on_first(
        lambda: checkpoints.load_rolling(first) if checkpoints else None
    )
    learner = closed_form if plan.method.solve else network
    progress = _progress_from(plan, folder, snapshot, interrupted)
    with contextlib.closing(progress), heap.trimmed_on_growth():
        interval = plan.config.train.snapshot_seconds
        supervisor = Supervisor(checkpoints, progress, interval, deadline)
        if plan.adaptation and not snapshot:
            plan, interrupted = with_adapted_encoder(plan, interrupted, supervisor)
        for _ in range(first, plan.tasks.stop):
            snapshot, interrupted = (
                learner.learn_task(plan, snapshot, interrupted, supervisor),
                None,
            )
            processes.on_first(functools.partial(_save, folder, snapshot, progress))
    return snapshot


def _progress_from(
    plan: Plan,
    folder: Workdir | None,
    snapshot: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
) -> Progress:
    """Returns a progress bar that starts at the step which the snapshots have reached."""
    finished = snapshot.task if snapshot else 0
    steps_done = sum(map(plan.steps_of, range(plan.tasks[0], finished + 1)))
    if interrupted:
        steps_done += plan.steps_of(interrupted.task, interrupted.stage) + interrupted.steps_done
    before_plan = sum(snapshot.results["steps"][: plan.tasks[0] - 1]) if snapshot else 0
    steps = range(before_plan, before_plan + sum(map(plan.steps_of, plan.tasks)))
    path = folder.path if folder else None
    return Progress(path, plan.tasks[-1], steps, steps_done, plan.command == "learn")


def _save(folder: Workdir | None, snapshot: TaskSnapshot, progress: Progress) -> None:
    if folder:
        folder.checkpoints.save_task(snapshot)
        publish(folder, snapshot)
    progress.task(snapshot.results)
