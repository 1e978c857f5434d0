"""Reads a run's losses back from its TensorBoard events."""

import struct
from collections.abc import Iterator
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event

_HEADER = struct.Struct("<Q4x")  # a record's length and a checksum
_FOOTER_BYTES = 4


def logged_losses(workdir: Path, tag: str) -> dict[int, float]:
    """Returns the epoch means under `tag`, such as "integrate/total", by the run's step."""
    events = [event for file in workdir.glob("tensorboard/events.*") for event in _events(file)]
    by_step = {  # a resumed run logs an epoch again, and the first record has all of its steps
        event.step: value.simple_value
        for event in sorted(events, key=lambda event: event.wall_time, reverse=True)
        for value in event.summary.value
        if value.tag == tag
    }
    return dict(sorted(by_step.items()))


def _events(file: Path) -> Iterator[Event]:
    content, start = file.read_bytes(), _HEADER.size
    while start <= len(content):
        (length,) = _HEADER.unpack_from(content, start - _HEADER.size)
        if not length or start + length > len(content):  # a kill cut it short
            return
        yield Event.FromString(content[start : start + length])
        start += length + _FOOTER_BYTES + _HEADER.size
