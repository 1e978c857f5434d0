"""Ctrl-C and SIGTERM in the command-line program.

A `KeyboardInterrupt` can be swallowed by JAX's garbage-collection hook, or turned into another
error by an import. Every write is safe against a kill, so the program just exits.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from aspil_jax.system.atomic import remove_drafts

STATUS = 130


class _Exit:
    def __init__(self, message: str) -> None:
        self._message = message

    def __call__(self, *_: object) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the signal may have come inside a write
            remove_drafts()
            os.write(2, f"\n{self._message}\n".encode())
            sys.stdout.flush()
        os._exit(STATUS)


def exit_on_ctrl_c(message: str) -> None:
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a background job
        signal.signal(signal.SIGINT, _Exit(message))


def finish_regardless() -> None:
    """Ignores Ctrl-C and SIGTERM from here on, so that an interrupted command changed nothing.

    A Python caller's handlers are left alone.
    """
    if isinstance(signal.getsignal(signal.SIGINT), _Exit):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)


class _Sigterm:
    """Lets training save a snapshot before it obeys SIGTERM."""

    may_wait = False  # only the program sets it, so a Python caller's handler is left alone
    has_come = False

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        if not self.may_wait:
            yield
            return
        before = signal.signal(signal.SIGTERM, self._note)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)

    @property
    def stopped(self) -> str:
        """How a message about a stop that can resume begins."""
        return "Stopped on SIGTERM" if self.has_come else "Stopped at the time limit"

    def _note(self, *_: object) -> None:
        self.has_come = True


sigterm = _Sigterm()
