"""Turns a stage's losses, which stay on the devices within an epoch, into a mean for each epoch."""

import collections
from typing import NamedTuple

from aspil_jax.training import parallel
from aspil_jax.training.state import Losses


class Epoch(NamedTuple):
    number: int  # from 1
    losses: dict[str, float]


class EpochLosses:
    def __init__(self, steps_per_epoch: int, steps: int) -> None:
        self._steps_per_epoch, self._steps = steps_per_epoch, steps
        self._unread: list[tuple[range, Losses]] = []
        self._read: dict[int, list[dict[str, float]]] = collections.defaultdict(list)  # by epoch

    def add(self, steps: range, losses: Losses) -> list[Epoch]:
        """Records a dispatch's losses, and returns the epochs that ended before its steps.

        After the stage's last step it returns all that remain. Reading one dispatch behind keeps
        the devices busy while the host waits.
        """
        ended = []
        if self._unread and steps.start // self._steps_per_epoch > self._first_unread_epoch():
            ended += self._read_up_to(steps.start)
        self._unread.append((steps, losses))
        if steps.stop == self._steps:
            ended += self._read_up_to(steps.stop)
        return ended

    def _first_unread_epoch(self) -> int:
        return self._unread[0][0].start // self._steps_per_epoch

    def _read_up_to(self, stop: int) -> list[Epoch]:
        for steps, on_devices in self._unread:
            losses = parallel.to_host(on_devices)
            for place, step in enumerate(steps):
                values = {name: float(column[place]) for name, column in losses.items()}
                self._read[step // self._steps_per_epoch].append(values)
        self._unread.clear()
        whole = [epoch for epoch in self._read if epoch < stop // self._steps_per_epoch]
        return [Epoch(epoch + 1, _means(self._read.pop(epoch))) for epoch in whole]


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}
