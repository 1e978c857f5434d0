"""Writes files atomically, so that neither a reader nor a killed run finds half of one."""

import contextlib
import glob
import os
import signal
import threading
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
        with _sigterm_removing_drafts():
            yield draft
            draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


@contextlib.contextmanager
def _sigterm_removing_drafts() -> Iterator[None]:
    """Lets SIGTERM clean up first, where it would otherwise end the process at once."""

    def end(*_: object) -> None:
        remove_drafts()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    is_fatal = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    with contextlib.ExitStack() as undo:
        if is_fatal and threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, end))
        yield


def remove_drafts() -> None:
    """Deletes the temporary files of all writes under way, before the process exits."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


def remove_abandoned_drafts(file: Path) -> None:
    """Deletes the drafts of `file` that killed processes left. No other may be writing it."""
    for draft in file.parent.glob(f".draft-*-{glob.escape(file.name)}"):
        if draft.name.split("-", 2)[2] == file.name:
            draft.unlink(missing_ok=True)


def require_replaceable(file: Path, is_ours: Callable[[bytes], bool], kind: str) -> None:
    """Raises unless `file` is new, or holds `kind` of output, as `is_ours` tells from its bytes."""
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to write {file.name} in.")
    with contextlib.suppress(Exception):  # a parser raises many kinds on other content
        if not file.exists() or (file.is_file() and is_ours(file.read_bytes())):
            return
    raise InputError(f"{file} exists and is not {kind}. Name another file.")
