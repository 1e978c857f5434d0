"""Writes files atomically, so that neither a reader nor a killed run finds half of one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which then replaces `file` in one move."""
    draft = file.with_name(f".draft-{os.getpid()}-{file.name}")
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
