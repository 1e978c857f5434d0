"""Trains every task of a config, from wherever its workdir stands."""

import contextlib
import functools
import math
import os
import time
import zlib
from typing import Any

import jax
from ml_collections import ConfigDict

from aspil_jax.config.values import differences, resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.experiment.plan import Plan, make_plan
from aspil_jax.experiment.progress import Progress
from aspil_jax.experiment.publish import publish, publish_if_behind
from aspil_jax.experiment.supervisor import Supervisor
from aspil_jax.experiment.task import learn_task
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, Workdir
from aspil_jax.system import processes, runtime
from aspil_jax.system.terminal import bulleted


def train(
    config: ConfigDict, workdir: str | os.PathLike[str], *, time_limit: float = math.inf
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
    config, folder = resolve(config), Workdir(workdir)
    _require_one_config(config)
    if not config.data.task_sizes:
        raise InputError(
            "This config has no tasks. Use `aspil learn --workdir=DIR --data=DIR`, or set "
            "data.dir and data.task_sizes to divide one folder's classes into tasks."
        )
    config = with_overrides(config, processes.on_first(lambda: folder.kept_recipe(config)))
    processes.on_first(lambda: folder.require_fit_for(config))
    done = max(processes.on_first(folder.checkpoints.finished_tasks), default=0)
    finished = done >= len(config.data.task_sizes)
    plan = None if finished else _make_plan_in_turn(config)  # a finished run needs no data
    with contextlib.ExitStack() as held:
        processes.on_first(lambda: held.enter_context(folder.writing()))
        snapshot = processes.on_first(lambda: _open(folder, config, will_train=not finished))
        if plan:
            plan.curriculum.require_classes(snapshot.results["class_names"] if snapshot else [])
            snapshot = learn_remaining(plan, folder, snapshot, deadline)
    assert snapshot is not None
    return snapshot.results


def _require_one_config(config: ConfigDict) -> None:
    first = resolve(processes.on_first(config.to_dict))

    def compare() -> None:
        changed = differences(first, config, "in process 0", f"in process {jax.process_index()}")
        if changed:
            raise InputError(f"Give every process the same config.{bulleted(changed.values())}")

    processes.on_all(compare)


def _make_plan_in_turn(config: ConfigDict) -> Plan:
    """The first process goes first, so that a shared `data.dir` is downloaded into once."""
    early = processes.on_all(lambda: make_plan(config) if processes.is_first() else None)
    plan = processes.on_all(lambda: early or make_plan(config))
    if jax.process_count() > 1:
        _require_one_plan(plan)
    return plan


def _require_one_plan(plan: Plan) -> None:
    """Covers what a config leaves to each machine."""
    own = {
        "train.precision": plan.setup.precision,
        "train.steps_per_dispatch": plan.setup.steps_per_dispatch,
        "the training data": [zlib.crc32(array.ravel().data) for array in plan.curriculum.train],
    }
    first = processes.on_first(lambda: own)

    def compare() -> None:
        if changed := ", ".join(name for name in own if own[name] != first[name]):
            raise InputError(f"Process {jax.process_index()} differs from process 0 in {changed}.")

    processes.on_all(compare)


def _open(folder: Workdir, config: ConfigDict, will_train: bool) -> TaskSnapshot | None:
    folder.require_fit_for(config)  # another writer may have come and gone meanwhile
    snapshot = folder.snapshot() if folder.checkpoints.finished_tasks() else None
    if snapshot:
        publish_if_behind(folder, snapshot)
    if will_train:
        folder.write_json(CONFIG_FILE, config.to_dict())
    return snapshot


def learn_remaining(
    plan: Plan, folder: Workdir, snapshot: TaskSnapshot | None, deadline: float
) -> TaskSnapshot | None:
    """Learns and saves the plan's tasks after `snapshot`. The caller holds the folder's lock."""
    following = snapshot.task + 1 if snapshot else 1
    interrupted = processes.on_first(lambda: folder.checkpoints.load_rolling(following))
    steps_done = sum(map(plan.steps_of, range(plan.tasks[0], following)))
    if interrupted:
        steps_done += plan.steps_of(following, interrupted.stage) + interrupted.steps_done
    before_plan = sum(snapshot.results["steps"][: plan.tasks[0] - 1]) if snapshot else 0
    steps = range(before_plan, before_plan + sum(map(plan.steps_of, plan.tasks)))
    progress = Progress(folder.path, plan.tasks[-1], steps, steps_done)
    with contextlib.closing(progress):
        interval = plan.config.train.snapshot_seconds
        supervisor = Supervisor(folder.checkpoints, progress, interval, deadline)
        for _ in range(following, plan.tasks.stop):
            snapshot, interrupted = learn_task(plan, snapshot, interrupted, supervisor), None
            processes.on_first(functools.partial(_commit, folder, snapshot, progress))
    return snapshot


def _commit(folder: Workdir, snapshot: TaskSnapshot, progress: Progress) -> None:
    folder.checkpoints.save_task(snapshot)
    publish(folder, snapshot)
    progress.task(snapshot.results)
