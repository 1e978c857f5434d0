"""Writing a file so that a reader, or a kill, never meets half of it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `file` in one move."""
    draft = file.with_name(f".draft-{os.getpid()}-{file.name}")
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
