"""Trains every task of a config, resuming from whatever its workdir holds."""

import math
import os
import time
from typing import Any

from ml_collections import ConfigDict

from aspil_jax.config.files import as_config
from aspil_jax.config.values import resolve
from aspil_jax.experiment.announcement import announcement
from aspil_jax.experiment.process_checks import shared_plan
from aspil_jax.experiment.resuming import config_to_run, is_finished, locked_workdir
from aspil_jax.learners.tasks import learn_remaining
from aspil_jax.learners.unread_settings import require_file_read
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import processes, runtime
from aspil_jax.system.interrupts import sigterm
from aspil_jax.system.terminal import note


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
    given, folder = resolve(as_config(config)), Workdir(workdir)
    if processes.on_first(folder.checkpoints.is_empty):  # else its stored config decides
        require_file_read(given, [given])
    return run_experiment(given, folder, time_limit)


def run_experiment(config: ConfigDict, folder: Workdir, time_limit: float) -> dict[str, Any]:
    """Does what `train` does, for a caller that has checked which settings are read."""
    deadline = time.monotonic() + time_limit
    runtime.make_room_for_programs()
    config = config_to_run(config, folder)
    plan = None if is_finished(config, folder) else shared_plan(config, folder, deadline)
    with sigterm.waiting(), locked_workdir(folder, config, will_train=plan is not None) as snapshot:
        if plan:
            if processes.is_first():
                note(announcement(plan, folder.path, snapshot.task if snapshot else 0))
            snapshot = learn_remaining(plan, folder, snapshot, deadline)
    assert snapshot is not None
    return snapshot.results
