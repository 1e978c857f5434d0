"""Trains every task of a config, resuming from whatever its workdir holds."""

import contextlib
import functools
import math
import os
import time
from typing import Any

from ml_collections import ConfigDict

from aspil_jax.config.files import as_config
from aspil_jax.experiment.adaptation import with_adapted_encoder
from aspil_jax.experiment.plan import Plan
from aspil_jax.experiment.process_checks import shared_plan
from aspil_jax.experiment.progress import Progress
from aspil_jax.experiment.publish import publish
from aspil_jax.experiment.resuming import config_to_run, is_finished, locked_workdir
from aspil_jax.experiment.supervisor import Supervisor
from aspil_jax.experiment.task import learn_task
from aspil_jax.storage.snapshots import RollingSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import heap, processes, runtime
from aspil_jax.system.interrupts import sigterm


def train(
    config: ConfigDict | str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    *,
    time_limit: float = math.inf,
) -> dict[str, Any]:
    """Trains all tasks and returns the content of `results.json`.

    The same call again resumes, and on a finished run it only returns the results. After
    `jax.distributed.initialize`, every process makes this call, and they train one model.

    Raises:
        InputError: The config, the data or the workdir is wrong; nothing was trained.
        TrainingDivergedError: A loss or a weight stopped being finite.
        TimeLimitError: `time_limit` seconds have passed, and a snapshot is saved.
    """
    deadline = time.monotonic() + time_limit
    runtime.tune_process()
    folder = Workdir(workdir)
    config = config_to_run(as_config(config), folder)
    plan = None if is_finished(config, folder) else shared_plan(config, folder, deadline)
    with sigterm.waiting(), locked_workdir(folder, config, will_train=plan is not None) as snapshot:
        if plan:
            snapshot = learn_remaining(plan, folder, snapshot, deadline)
    assert snapshot is not None
    return snapshot.results


def learn_remaining(
    plan: Plan, folder: Workdir, snapshot: TaskSnapshot | None, deadline: float
) -> TaskSnapshot | None:
    """Learns and saves the plan's tasks after `snapshot`. The caller holds the folder's lock."""
    plan.curriculum.require_classes(snapshot.class_names if snapshot else [])
    first = snapshot.task + 1 if snapshot else 1
    interrupted = processes.on_first(lambda: folder.checkpoints.load_rolling(first))
    progress = _progress_from(plan, folder, snapshot, interrupted)
    with contextlib.closing(progress), heap.trimmed_on_growth():
        interval = plan.config.train.snapshot_seconds
        supervisor = Supervisor(folder.checkpoints, progress, interval, deadline)
        if plan.adaptation and not snapshot:
            plan, interrupted = with_adapted_encoder(plan, interrupted, supervisor)
        for task in range(first, plan.tasks.stop):
            if task > first and plan.method.solve:  # it has no steps between which to stop
                supervisor.require_time_for(task)
            snapshot, interrupted = learn_task(plan, snapshot, interrupted, supervisor), None
            processes.on_first(functools.partial(_save, folder, snapshot, progress))
    return snapshot


def _progress_from(
    plan: Plan, folder: Workdir, snapshot: TaskSnapshot | None, interrupted: RollingSnapshot | None
) -> Progress:
    """Returns a progress bar that starts at the step which the snapshots have reached."""
    finished = snapshot.task if snapshot else 0
    steps_done = sum(map(plan.steps_of, range(plan.tasks[0], finished + 1)))
    if interrupted:
        steps_done += plan.steps_of(interrupted.task, interrupted.stage) + interrupted.steps_done
    before_plan = sum(snapshot.results["steps"][: plan.tasks[0] - 1]) if snapshot else 0
    steps = range(before_plan, before_plan + sum(map(plan.steps_of, plan.tasks)))
    return Progress(folder.path, plan.tasks[-1], steps, steps_done, plan.command == "learn")


def _save(folder: Workdir, snapshot: TaskSnapshot, progress: Progress) -> None:
    folder.checkpoints.save_task(snapshot)
    publish(folder, snapshot)
    progress.task(snapshot.results)
