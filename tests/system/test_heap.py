import platform
import threading
from unittest import mock

import pytest

from aspil_jax.system import heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is tuned")
def test_the_heap_is_trimmed_only_when_the_process_outgrows_all_that_it_has_needed(monkeypatch):
    # In GB. The size after each trim is read too.
    sizes, trimmed_at, all_read = [1, 1, 4, 3, 1, 3, 3, 5, 2, 3], [], threading.Event()
    assert heap.resident_bytes() > 1e7

    def resident_bytes():
        if not sizes:
            all_read.set()
            return 0
        return sizes.pop(0) * 10**9

    libc = mock.Mock(malloc_trim=lambda _: trimmed_at.append(len(sizes)))
    monkeypatch.setattr(heap, "resident_bytes", resident_bytes)
    monkeypatch.setattr(heap.ctypes, "CDLL", lambda _: libc)
    with heap.trimmed_on_growth():
        assert all_read.wait(60)
    assert trimmed_at == [7, 2]  # at 4 GB and at 5
