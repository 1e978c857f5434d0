"""Estimates how long a run's remaining steps will take."""

import jax
from tqdm import tqdm

from aspil_jax.system.stopwatch import working_seconds

_DAY = 86_400.0
_SECONDS_TO_BE_SURE = 20.0  # of steps; the first few are slower than the rest


class TimeLeft:
    """Takes the pace from the steps after the first dispatch, and leaves out all compilation."""

    def __init__(self, steps: int) -> None:
        self._steps_left = steps
        self.forget_pace()

    def forget_pace(self) -> None:
        self._started: float | None = None
        self._steps_timed, self._seconds_timed = 0, 0.0

    def advance(self, steps: int) -> None:
        self._steps_left -= steps
        if self._started is None:
            self._started = working_seconds()
        else:
            self._steps_timed += steps
            self._seconds_timed = working_seconds() - self._started

    @property
    def _seconds(self) -> float:
        return max(self._steps_left, 0) * self._seconds_timed / max(self._steps_timed, 1)

    @property
    def is_days_on_a_cpu(self) -> bool:
        is_sure = self._seconds_timed >= _SECONDS_TO_BE_SURE
        return is_sure and self._seconds >= 2 * _DAY and jax.default_backend() == "cpu"

    def __str__(self) -> str:
        if not self._steps_timed:
            return "?"
        if self._seconds >= 2 * _DAY:
            return f"{self._seconds / _DAY:,.0f} days"
        return tqdm.format_interval(self._seconds)
