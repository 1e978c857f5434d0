"""Keeps a data set's decoded images in the user's cache, so that it is decoded once.

A file holds the pixels, then a JSON record, then the record's length. Only its owner can read it.
"""

import contextlib
import errno
import hashlib
import io
import json
import math
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import filelock
import numpy as np
import PIL

from aspil_jax.data import disk_images
from aspil_jax.data.disk_images import DiskImages, PixelFile
from aspil_jax.data.given_images import ImageBytes
from aspil_jax.data.images import keys_of
from aspil_jax.data.known_images import digests_of
from aspil_jax.data.pixels import Reading
from aspil_jax.errors import InputError
from aspil_jax.system.atomic import replacing
from aspil_jax.system.runtime import cache_folder
from aspil_jax.system.terminal import note
from aspil_jax.version import VERSION

_LENGTH_BYTES = 8


class Content(NamedTuple):
    """What is to be kept of a data set."""

    images: int
    batches: Iterable[np.ndarray]  # they are decoded as they are taken
    details: Any = None  # anything that JSON can hold


class Kept(NamedTuple):
    images: np.ndarray  # a `DiskImages` if they are many
    details: Any


def stamp_of(sources: Iterable[Path | ImageBytes]) -> str:
    """Returns a hash that changes when any of the sources, their order or the decoder does."""
    state = hashlib.sha256(f"{VERSION} {PIL.__version__}".encode())
    for source in sources:
        if isinstance(source, ImageBytes):
            state.update(hashlib.sha256(source.content).digest())
            continue
        state.update(os.fsencode(os.path.abspath(source)))
        with contextlib.suppress(OSError):  # decoding will name the file
            status = source.stat()
            state.update(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return state.hexdigest()


def cached(location: Path, reading: Reading, stamp: str, content: Callable[[], Content]) -> Kept:
    """Returns the images of the data set at `location`, decoding them unless `stamp` is as before.

    A data set has one file for each `reading`, so one that has changed replaces its earlier self.
    """
    name = hashlib.sha256(ascii((os.path.abspath(location), reading)).encode()).hexdigest()
    file = cache_folder() / "decoded" / name[:32]
    try:
        return _opened(file, stamp) or _saved(file, reading, stamp, content)
    except OSError as error:
        warnings.warn(
            f"Cannot keep the decoded images in {file.parent} ({error.strerror}), so every run "
            "decodes them again. Set XDG_CACHE_HOME to a folder with room.",
            stacklevel=2,
        )
    return uncached(reading, content())


def is_large(images: int, reading: Reading) -> bool:
    return images * math.prod(reading.shape) > disk_images.MOST_IN_MEMORY


def uncached(reading: Reading, content: Content) -> Kept:
    """Returns the images, of which nothing outlasts the process."""
    stream: BinaryIO = io.BytesIO()
    try:
        if is_large(content.images, reading):
            _require_room(Path(tempfile.gettempdir()), content, reading)
            stream = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115  (the images own it)
        _write(stream, reading, "", content)
    except OSError as error:
        raise InputError(
            f"Cannot write the decoded images in {tempfile.gettempdir()} either "
            f"({error.strerror}). Set XDG_CACHE_HOME to a folder with room, or choose a smaller "
            "data.image_size."
        ) from error
    return _kept(stream, _record(stream))


def _saved(file: Path, reading: Reading, stamp: str, content: Callable[[], Content]) -> Kept:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with _alone(file.with_suffix(".lock")):
        if by_another := _opened(file, stamp):
            return by_another
        for stale in (file, *file.parent.glob(f".draft-*-{file.name}")):  # a kill leaves a draft
            stale.unlink(missing_ok=True)
        _require_room(file.parent, given := content(), reading)
        if is_large(given.images, reading):
            note(f"Decoding {given.images:,} images once, into {file}. It is safe to delete.")
        with replacing(file) as draft, open(draft, "xb", opener=_for_the_owner) as stream:
            _write(stream, reading, stamp, given)
            os.fsync(stream.fileno())
        saved = file.open("rb")
        return _kept(saved, _record(saved))


def _for_the_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def _alone(lock_file: Path) -> Iterator[None]:
    """Makes runs that start together decode one copy between them."""
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        note(f"Waiting for another run to decode the images. If there is none, delete {lock_file}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _require_room(folder: Path, content: Content, reading: Reading) -> None:
    needed, free = content.images * math.prod(reading.shape), shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(
            errno.ENOSPC, f"they take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} is free"
        )


def _write(stream: BinaryIO, reading: Reading, stamp: str, content: Content) -> None:
    digests, keys = list[int](), list[int]()
    for batch in content.batches:
        stream.write(np.ascontiguousarray(batch).data)
        digests += digests_of(batch).tolist()
        keys += keys_of(batch).tolist()
    record = {"stamp": stamp, "shape": reading.shape, "digests": digests, "keys": keys}
    text = json.dumps(record | {"details": content.details}).encode()
    stream.write(text + len(text).to_bytes(_LENGTH_BYTES))
    stream.flush()


def _record(stream: BinaryIO) -> dict[str, Any]:
    """Returns the record at the file's end. Raises a ValueError if the file is not whole."""
    end = stream.seek(max(stream.seek(0, os.SEEK_END) - _LENGTH_BYTES, 0))
    if not 0 < (length := int.from_bytes(stream.read())) <= min(end, 2**28):
        raise ValueError("it has no record")
    start = stream.seek(end - length)
    record = json.loads(stream.read(length))
    if start != len(record["keys"]) * math.prod(record["shape"]):
        raise ValueError("it lacks some pixels")
    return record


def _opened(file: Path, stamp: str) -> Kept | None:
    """Returns the file's images, or None if it is missing, damaged or of other sources."""
    try:
        stream = file.open("rb")
    except FileNotFoundError:
        return None
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if (record := _record(stream))["stamp"] == stamp:
            return _kept(stream, record)
    stream.close()
    return None


def _kept(stream: BinaryIO, record: dict[str, Any]) -> Kept:
    digests, keys = (np.array(record[name], np.uint64) for name in ("digests", "keys"))
    file = PixelFile(stream, tuple(record["shape"]), digests, keys)
    images = cast(np.ndarray, DiskImages(file, np.arange(len(keys))))
    is_small = images.nbytes <= disk_images.MOST_IN_MEMORY
    return Kept(images[:] if is_small else images, record["details"])
