"""What a person sees while a run trains: a bar on standard error, and TensorBoard events."""

import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from aspil_jax.learners.events import Events
from aspil_jax.learners.time_left import TimeLeft
from aspil_jax.report.idle_parts import idle_parts
from aspil_jax.report.text import diagnosis_line, task_line
from aspil_jax.storage.snapshots import MadeBy
from aspil_jax.system import processes
from aspil_jax.system.terminal import is_silenced, note, seconds_between_updates

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, LEFT left{postfix}"
_FOR_A_CPU = {
    "train": "cifar100_cpu.py, cifar100_small.py, cifar100_pretrained.py and quickstart.py fit a "
    "CPU, as does a sweep with --protocol=reduced",
    "learn": "folder_encoder.py, folder_pretrained.py and folder.py fit a CPU",
}


class Progress:
    """Counts the steps of the whole run, so the time left is the run's and not the stage's.

    Of several processes, only the first shows or records anything.
    """

    def __init__(
        self, workdir: Path | None, tasks: int, steps: range, steps_done: int, command: MadeBy
    ) -> None:
        """Opens the bar. `steps` numbers this run's steps, after those of any earlier `learn`."""
        self._task, self._tasks, self._first_step = 0, tasks, steps.start
        self._events = Events(workdir) if workdir and processes.is_first() else None
        self._command, self._left = command, TimeLeft(len(steps) - steps_done)
        self._has_advised = not processes.is_first()
        self._warned_of: set[str] = set()
        self._bar = tqdm(
            desc="starting",
            total=len(steps),
            initial=steps_done,
            bar_format=self._bar_format(),
            miniters=1,
            mininterval=seconds_between_updates(),
            dynamic_ncols=True,
            disable=not processes.is_first() or not steps or is_silenced(),
        )

    def start_stage(self, task: int, stage: str) -> None:
        if (self._task, task) == (1, 2):  # with no teacher, the first task's steps are far quicker
            self._left.forget_pace()
        self._task = task
        self._bar.set_postfix_str("", refresh=False)
        self._bar.set_description_str(f"task {task}/{self._tasks} {stage}")

    def advance(self, steps: int) -> None:
        self._left.advance(steps)
        self._bar.bar_format = self._bar_format()
        self._bar.update(steps)
        if not self._has_advised and self._left.is_days_on_a_cpu:
            self._has_advised = True
            note(
                f"On this CPU, the run will take about {self._left}. The configs "
                f"{_FOR_A_CPU[self._command]}. To use a GPU, install JAX for it."
            )

    def epoch(self, stage: str, losses: Mapping[str, float], steps_ago: int) -> None:
        self._bar.set_postfix_str(f"loss {losses['total']:.3f}", refresh=False)
        scalars = {f"{stage}/{name}": value for name, value in losses.items()}
        self._record(scalars, self._first_step + int(self._bar.n) - steps_ago)

    def diagnosis(self, task: int, stage: str, found: Mapping[str, float | None]) -> None:
        if processes.is_first():
            note(diagnosis_line(task, stage, found))

    def task(self, results: Mapping[str, Any]) -> None:
        task = len(results["task_sizes"])
        note(task_line(results, task, self._command == "learn"))
        scalars = {
            "accuracy/overall": results["accuracy"][-1],
            "accuracy/old": results["old_accuracy"][-1],
            "accuracy/new": results["accuracy_matrix"][-1][-1],
        }
        for level, share in enumerate(results["closed_share"][-1], 1):
            scalars[f"slm_closed_share/level{level}"] = share
        for key in ("live_share", "revived_kept", "fusion_share"):
            scalars[f"parts/{key}"] = results[key][-1]
        self._record(scalars, task)
        for key, message in idle_parts(results).items():
            if key not in self._warned_of:
                self._warned_of.add(key)
                with tqdm.external_write_mode(file=sys.stderr):
                    warnings.warn(message, stacklevel=2)

    def close(self) -> None:
        self._bar.close()
        if self._events:
            self._events.close()

    def _bar_format(self) -> str:
        return _BAR_FORMAT.replace("LEFT", str(self._left))

    def _record(self, scalars: Mapping[str, float | None], step: int) -> None:
        if self._events:
            self._events.add(scalars, step)
