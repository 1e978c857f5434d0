"""Tunes glibc's heap, so that a CPU's steps reuse their scratch buffer and keep no dead copies."""

import contextlib
import ctypes
import mmap
import platform
import threading
from collections.abc import Iterator
from pathlib import Path

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_SLACK_BYTES = 2**27
_WATCH_SECONDS = 0.05

_is_kept = threading.Event()


def keep_heap() -> None:
    """Stops glibc from handing XLA's scratch memory back to the system after each step.

    It has its full effect only before JAX first computes, when JAX's threads do not exist yet.
    """
    if _HAS_GLIBC:
        # Keeps XLA's scratch buffer on the heap; else each step maps it and faults it in afresh.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never
        _is_kept.set()


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE


def mapped_regions() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")


@contextlib.contextmanager
def trimmed_on_growth() -> Iterator[None]:
    """Hands a kept heap's free pages back when the process outgrows the most that it has needed.

    Now and then glibc cannot reuse the scratch buffer's space, and takes as much again. That
    happens within a step, so a thread watches for it. A steady run is never trimmed.
    """
    finished = threading.Event()

    def watch() -> None:
        needed = resident_bytes()
        while not finished.wait(_WATCH_SECONDS):
            if resident_bytes() > needed + _SLACK_BYTES:
                ctypes.CDLL(None).malloc_trim(0)
                needed = max(needed, resident_bytes())

    if _is_kept.is_set():
        threading.Thread(target=watch, name="heap", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
