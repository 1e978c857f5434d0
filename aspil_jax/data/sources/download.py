"""Fetches a published data set into `data.dir`, or says what to put there."""

import concurrent.futures
import importlib
import importlib.util
import threading
import urllib.request
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import filelock

from aspil_jax.errors import InputError, one_line

_PATIENCE_SECONDS = 12.0


class Published(NamedTuple):
    """A data set's official archive. The size and the checksum are those that TFDS records."""

    title: str
    url: str
    size: int
    sha256: str
    forms: str  # what `data.dir` may name


def import_tfds_module(module: str) -> ModuleType:
    """Imports a module of this package that needs TFDS. Other runs work without TFDS installed."""
    if importlib.util.find_spec("tensorflow_datasets") is None:
        raise InputError("This needs tensorflow-datasets, which is not installed.")
    return importlib.import_module(f"aspil_jax.data.sources.{module}")


def last_match(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    return max((path for pattern in patterns for path in folder.glob(pattern)), default=None)


def fetch(published: Published, location: Path, download: Callable[[ModuleType], Path]) -> Path:
    """Calls `download` under a lock, and returns the path that it gives.

    `download` is passed the module `tfds_download`. Any failure becomes an `InputError` that says
    what to put in `location`.
    """
    if problem := _why_unreachable(published.url):
        raise _not_found(published, location, f"it cannot be downloaded ({problem})")
    try:
        with filelock.FileLock(location / ".download.lock"):  # runs started together take turns
            return download(import_tfds_module("tfds_download"))
    except Exception as error:  # TFDS raises many kinds, with no common base
        reason = f"the download failed ({type(error).__name__}: {one_line(error)})"
        raise _not_found(published, location, reason) from error


def _why_unreachable(url: str) -> str | None:
    """Returns why `url` cannot be reached, or None if it can.

    This check comes first because TFDS retries for minutes and has no timeout.
    """
    answer: concurrent.futures.Future[str | None] = concurrent.futures.Future()

    def ask() -> None:
        try:
            urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS).close()
            answer.set_result(None)
        except OSError as error:
            answer.set_result(str(getattr(error, "reason", error)))

    # In a thread, because no socket timeout covers the name lookup.
    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.result(_PATIENCE_SECONDS)
    except TimeoutError:
        return "timed out"


def _not_found(published: Published, location: Path, reason: str) -> InputError:
    return InputError(
        f"Found no usable {published.title} in {location}, and {reason}. Put {published.url} in "
        f"that folder, or set --config.data.dir to {published.forms}, or the folder that holds one."
    )
