"""A clock that stands still while JAX traces or compiles."""

import functools
import threading
import time

import jax


class _Compiling(threading.local):
    def __init__(self) -> None:
        self.spans: list[tuple[float, float]] = []

    def add(self, event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            # An outer trace covers the inner ones.
            while self.spans and self.spans[-1][0] >= start_time:
                self.spans.pop()
            self.spans.append((start_time, end_time))


@functools.cache
def _compiling() -> _Compiling:
    compiling = _Compiling()
    jax.monitoring.register_event_time_span_listener(compiling.add)
    return compiling


def working_seconds() -> float:
    """Returns a monotonic time, less all that this thread has spent compiling."""
    return time.monotonic() - sum(end - start for start, end in _compiling().spans)
