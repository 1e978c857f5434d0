"""One run over several processes (`jax.distributed`). The first alone evaluates and writes.

Every process must make the same calls here. `on_first` and `on_all` raise an error of any process
in all of them, so that none is left waiting. With one process they only call the action.
"""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

Result = TypeVar("Result")


def is_first() -> bool:
    return jax.process_index() == 0


def in_any(condition: bool) -> bool:
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.bool_(condition)).any())


def on_all(action: Callable[[], Result]) -> Result:
    """Runs `action` in every process, and returns this process's result."""
    if jax.process_count() == 1:
        return action()
    failure = None
    try:
        result = action()
    except Exception as error:
        failure = error
    failed = np.flatnonzero(multihost_utils.process_allgather(np.bool_(failure is not None)))
    if len(failed):
        earliest = _broadcast(failure, source=failed[0])
        raise failure or earliest
    return result


def on_first(action: Callable[[], Result]) -> Result:
    """Runs `action` in the first process alone, and returns its result in every process."""
    if jax.process_count() == 1:
        return action()
    return _broadcast(on_all(lambda: action() if is_first() else None), source=0)


def _broadcast(value: Any, source: int) -> Any:
    """Returns the `value` of process `source` in every process.

    It travels as a pickle, which adds no risk: the processes of a run already trust each other.
    """
    is_source = jax.process_index() == source
    payload = pickle.dumps(value) if is_source else b""
    # Padded to a power of two, because each size compiles.
    bits = int(multihost_utils.broadcast_one_to_all(np.int32(len(payload).bit_length()), is_source))
    words = np.frombuffer(payload.ljust(2 ** max(bits, 8), b"\0"), np.uint32)
    return pickle.loads(multihost_utils.broadcast_one_to_all(words, is_source).tobytes())
