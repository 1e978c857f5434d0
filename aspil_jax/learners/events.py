"""TensorBoard events, written in the caller's thread.

tensorboardX's own writer has a thread that dies on a full disk and leaves its caller waiting.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

_SECONDS_BETWEEN_FLUSHES = 10.0  # each waits for the disk


class Events:
    def __init__(self, workdir: Path) -> None:
        # Absolute, because tensorboardX reads "s3:" or "gs:" at the start of a path as a bucket.
        folder = workdir.absolute() / "tensorboard"
        folder.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(folder / "events"), f".{time.time_ns()}")
        self._next_flush = time.monotonic()

    def add(self, scalars: Mapping[str, float | None], step: int) -> None:
        event = Event(wall_time=time.time(), step=step)
        for name, value in scalars.items():
            if value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        self._writer.write_event(event)
        if time.monotonic() >= self._next_flush:
            self._writer.flush()
            self._next_flush = time.monotonic() + _SECONDS_BETWEEN_FLUSHES

    def close(self) -> None:
        self._writer.close()
