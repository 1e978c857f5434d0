"""Batches of a task's training images, which are held on the devices or streamed to them.

A dispatch is one call to the devices, and runs one or more training steps.
"""

import abc
import collections
import functools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from aspil_jax.data import disk_images
from aspil_jax.data.images import LabelledImages
from aspil_jax.training import parallel
from aspil_jax.training.order import Uint32Array, alternating_images, chosen_images

_SHARE_OF_DEVICE_MEMORY = 0.25  # for images; the rest is the network's
_DISPATCHES_AHEAD = 2


def steps_per_epoch(images: int, batch_size: int) -> int:
    return math.ceil(images / batch_size)


class Batches(NamedTuple):
    """One device's input to a dispatch. Outside a mapped function, a device axis comes first."""

    images: jax.Array  # [steps, local batch, height, width, 3]
    rows: jax.Array  # [steps, local batch, 2]: each label, and place in the training set


class TaskImages(abc.ABC):
    """A task's training set, as a source of batches."""

    def __init__(self, training_set: LabelledImages, places: np.ndarray | None = None) -> None:
        """`places` are the images' indices in the set of which these are a part."""
        self.labels, self._training_set = training_set.labels, training_set
        self._places = np.arange(len(self.labels)) if places is None else places

    def _taken(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.stack([self.labels[chosen], self._places[chosen]], -1)
        return self._training_set.images[chosen], rows.astype(np.int32)

    @abc.abstractmethod
    def batches(
        self,
        seed: np.uint32,
        batch_size: int,
        length: int,
        starts: Iterable[int],
        exemplars: int = 0,
    ) -> Iterator[Batches]:
        """Yields the batches of `length` consecutive steps, for each first step in `starts`.

        If `exemplars` is not 0, the set's first `exemplars` images fill half of each batch.
        """

    @abc.abstractmethod
    def only(self, kept: np.ndarray) -> "TaskImages":
        """Returns a set of the same kind that has only the images where `kept` is True."""


def task_images(training_set: LabelledImages, capacity: int, stream: bool) -> TaskImages:
    """Returns the set on the devices, or streamed if `stream` is set or it is too large for them.

    `capacity` is the size of the run's largest training set.
    """
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    room = _SHARE_OF_DEVICE_MEMORY * memory
    if isinstance(training_set.images, disk_images.DiskImages):  # spares the host's memory too
        room = min(room, disk_images.MOST_IN_MEMORY)
    if stream or capacity * training_set.images[0].nbytes > room:
        return StreamedImages(training_set)
    return DeviceImages(training_set, capacity)


class DeviceImages(TaskImages):
    """A set that every device holds whole, padded to `capacity` so that tasks share a shape."""

    def __init__(
        self, training_set: LabelledImages, capacity: int, places: np.ndarray | None = None
    ) -> None:
        super().__init__(training_set, places)
        self._capacity = capacity
        padded = self._taken(np.arange(capacity) % len(self.labels))
        self._held = Batches(*parallel.replicate(padded))

    def only(self, kept: np.ndarray) -> TaskImages:
        return DeviceImages(self._training_set.take(kept), self._capacity, self._places[kept])

    def batches(
        self,
        seed: np.uint32,
        batch_size: int,
        length: int,
        starts: Iterable[int],
        exemplars: int = 0,
    ) -> Iterator[Batches]:
        gather = _compiled_gather(batch_size, length, alternates=exemplars > 0)
        for start in starts:
            numbers = np.array([seed, start, len(self.labels), exemplars], np.uint32)
            yield gather(self._held, parallel.replicate(numbers))


def _chosen(alternates: bool, exemplars: Uint32Array, *place: Uint32Array) -> Uint32Array:
    seed, steps, positions, count, batch_size = place
    if alternates:
        return alternating_images(seed, steps, positions, count, batch_size, exemplars)
    return chosen_images(seed, steps, positions, count, batch_size)


@functools.cache
def _compiled_gather(batch_size: int, length: int, alternates: bool) -> parallel.Mapped:
    def gather(held: Batches, numbers: jax.Array) -> Batches:
        seed, start, count, exemplars = numbers
        positions = parallel.batch_positions(batch_size // jax.device_count()).astype(np.uint32)
        steps = start + np.arange(length, dtype=np.uint32)
        chosen = _chosen(alternates, exemplars, seed, steps, positions, count, batch_size)
        return Batches(held.images[chosen], held.rows[chosen])

    return parallel.on_each_device(gather)


class StreamedImages(TaskImages):
    """A set that stays in memory or on disk. A thread gathers and sends batches ahead of use."""

    def only(self, kept: np.ndarray) -> TaskImages:
        return StreamedImages(self._training_set.take(kept), self._places[kept])

    def batches(
        self,
        seed: np.uint32,
        batch_size: int,
        length: int,
        starts: Iterable[int],
        exemplars: int = 0,
    ) -> Iterator[Batches]:
        count, positions = np.uint32(len(self.labels)), parallel.local_positions(batch_size)

        def send(start: int) -> Batches:
            steps = np.arange(start, start + length, dtype=np.uint32)
            chosen = [
                _chosen(exemplars > 0, np.uint32(exemplars), seed, steps, local, count, batch_size)
                for local in positions
            ]
            return Batches(*parallel.distribute(self._taken(np.stack(chosen))))

        with ThreadPoolExecutor(1) as sender:
            ahead: collections.deque[Future[Batches]] = collections.deque()
            for start in starts:
                ahead.append(sender.submit(send, start))
                if len(ahead) > _DISPATCHES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
