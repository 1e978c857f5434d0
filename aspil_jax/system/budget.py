"""Shares a limited amount of something, such as memory, among threads."""

import contextlib
import threading
from collections.abc import Iterator


class Budget:
    def __init__(self, total: int) -> None:
        self._total, self._taken = total, 0
        self._turn = threading.Lock()  # so that small claims cannot keep a large one waiting
        self._returned = threading.Condition()

    @contextlib.contextmanager
    def taking(self, amount: int) -> Iterator[None]:
        """Waits until `amount` is free, and holds it. More than the total is granted alone."""
        with self._turn, self._returned:
            self._returned.wait_for(lambda: not self._taken or self._taken + amount <= self._total)
            self._taken += amount
        try:
            yield
        finally:
            with self._returned:
                self._taken -= amount
                self._returned.notify()
