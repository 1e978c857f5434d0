"""Watches a stage as it runs: shows its progress, snapshots it, and stops it when it must."""

import functools
import math
import time

import jax
import numpy as np

from aspil_jax.errors import TimeLimitError, TrainingDivergedError
from aspil_jax.learners.epoch_losses import EpochLosses
from aspil_jax.learners.progress import Progress
from aspil_jax.storage.checkpoints import Checkpoints
from aspil_jax.storage.snapshots import RollingSnapshot, TaskLog
from aspil_jax.system import processes
from aspil_jax.system.interrupts import sigterm
from aspil_jax.system.stopwatch import working_seconds
from aspil_jax.training import parallel
from aspil_jax.training.loop import StageRun
from aspil_jax.training.state import TrainState


class Supervisor:
    def __init__(
        self,
        checkpoints: Checkpoints | None,
        progress: Progress,
        snapshot_seconds: float,
        deadline: float,
    ) -> None:
        """Starts the snapshot timer. `deadline` is a time on the clock of `time.monotonic`."""
        self._checkpoints, self.progress = checkpoints, progress
        self._snapshot_seconds, self._deadline = snapshot_seconds, deadline
        self._last_snapshot, self._has_started_a_task = time.monotonic(), False

    def finish(
        self, run: StageRun, state: TrainState, task: int, place: int, log: TaskLog
    ) -> TrainState:
        """Runs stage number `place` of `task` to its end, and returns the state on the host.

        It adds the stage's time to `log`, and raises if training diverges or the deadline passes.
        """
        name = run.stage.name
        started = working_seconds() - log.seconds.get(name, 0.0)

        def checked(on_devices: TrainState) -> TrainState:
            on_host = parallel.to_host(on_devices)._replace(resting=state.resting)
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(on_host)):
                raise _diverged(task, name, math.ceil(on_host.step / run.steps_per_epoch))
            log.seconds[name] = working_seconds() - started
            return on_host

        self.progress.start_stage(task, name)
        epochs = EpochLosses(run.steps_per_epoch, run.steps)
        for steps, current, losses in run.run(state):
            self.progress.advance(len(steps))
            ended = epochs.add(steps, losses)
            for epoch in ended:
                if not math.isfinite(epoch.losses["total"]):
                    raise _diverged(task, name, epoch.number)
                steps_ago = steps.stop - epoch.number * run.steps_per_epoch
                self.progress.epoch(name, epoch.losses, steps_ago)
            # Several processes must agree on what the clock says, which stalls their devices.
            if ended or jax.process_count() == 1:
                snapshot_is_due, out_of_time = self._what_is_due()
                if snapshot_is_due or out_of_time:
                    arrays = RollingSnapshot.arrays_of(checked(current))
                    self.save(RollingSnapshot(task, place, log, arrays))
                if out_of_time:
                    raise TimeLimitError(
                        f"{sigterm.stopped} in task {task}, stage {name}. The same command resumes."
                    )
            if steps.stop == run.steps:
                state = checked(current)
        return state

    def start_task_without_steps(self, task: int) -> None:
        """Raises if the time is up, except before the first task, so that every call gets on."""
        if self._has_started_a_task and self._what_is_due()[1]:
            raise TimeLimitError(f"{sigterm.stopped} before task {task}. The same command resumes.")
        self._has_started_a_task = True

    def _what_is_due(self) -> tuple[bool, bool]:
        """Returns whether to save a snapshot and whether to stop, alike in all processes."""
        snapshot_is_due, out_of_time = processes.on_first(self._read_clock)
        return snapshot_is_due, processes.in_any(sigterm.has_come) or out_of_time

    def _read_clock(self) -> tuple[bool, bool]:
        now = time.monotonic()
        return now - self._last_snapshot >= self._snapshot_seconds, now >= self._deadline

    def save(self, snapshot: RollingSnapshot) -> None:
        if self._checkpoints:
            processes.on_first(functools.partial(self._checkpoints.save_rolling, snapshot))
        self._last_snapshot = time.monotonic()


def _diverged(task: int, stage: str, epoch: int) -> TrainingDivergedError:
    return TrainingDivergedError(
        f"The loss or the weights are not finite in task {task}, stage {stage}, epoch {epoch}. "
        "The last good snapshot is kept. Try a lower rate: with `learn`, or in a new workdir."
    )
