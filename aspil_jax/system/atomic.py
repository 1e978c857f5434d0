"""Writes files atomically, so that neither a reader nor a killed run finds half of one."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from aspil_jax.errors import InputError

_drafts: set[Path] = set()


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which then replaces `file` in one move."""
    draft = file.with_name(f".draft-{os.getpid()}-{file.name}")
    _drafts.add(draft)
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def remove_drafts() -> None:
    """Deletes the temporary files of all writes under way, before the process exits."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


def require_replaceable(file: Path, is_ours: Callable[[bytes], bool], kind: str) -> None:
    """Raises unless `file` is new, or holds `kind` of output, as `is_ours` tells from its bytes."""
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to write {file.name} in.")
    with contextlib.suppress(Exception):  # a parser raises many kinds on other content
        if not file.exists() or (file.is_file() and is_ours(file.read_bytes())):
            return
    raise InputError(f"{file} exists and is not {kind}. Name another file.")
