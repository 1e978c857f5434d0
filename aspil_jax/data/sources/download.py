"""Fetches a published data set's archive into `data.dir`, or says what to put there."""

import contextlib
import hashlib
import time
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import filelock
from tqdm import tqdm

from aspil_jax.errors import InputError, one_line
from aspil_jax.system.terminal import is_silenced, note, seconds_between_updates

_PATIENCE_SECONDS = 12.0
# Seconds before each new try, since the last that brought a byte. With none yet, only the first.
_PAUSES = (1.0, 2.0, 5.0, 15.0, 30.0, 60.0)
_WORTH_A_RETRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))
_CHUNK_BYTES = 2**14


class Published(NamedTuple):
    """A data set's official archive. The size and the checksum are those that TFDS records."""

    title: str
    url: str
    size: int
    sha256: str
    forms: str  # what `data.dir` may name

    @property
    def file_name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class _PassingError(Exception):
    """A failure of the network or the server, which another try may not meet."""


def last_match(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    return max((path for pattern in patterns for path in folder.glob(pattern)), default=None)


def fetch(published: Published, location: Path, mirror: str = "") -> Path:
    """Downloads the archive, going on from any earlier part, and returns it once it is checked.

    `mirror` is another address of the archive, or of its folder if it ends in a slash.
    """
    url = mirror + published.file_name if mirror.endswith("/") else mirror or published.url
    file = location / published.file_name
    part, lock = file.with_name(f"{file.name}.part"), filelock.FileLock(location / ".download.lock")
    made = [folder for folder in (location, *location.parents) if not folder.exists()]
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            note(f"Waiting for another run's download. If there is none, delete {lock.lock_file}.")
            lock.acquire()
        if not file.exists():
            _complete(part, url, published)
            _require_checksum(part, published)
            part.replace(file)
    except (OSError, ValueError, _PassingError) as error:
        kept = " The same command goes on from the part that is kept." if _size(part) else ""
        raise InputError(
            f"Found no usable {published.title} in {location}, and the download failed "
            f"({one_line(error)}).{kept} Put {published.url} in that folder, set "
            "--config.data.mirror to another address of it, or set --config.data.dir to "
            f"{published.forms}, or the folder that holds one."
        ) from error
    finally:
        lock.release()
        if made and not (_size(part) or _size(file)):  # data.dir may only have been mistyped
            with contextlib.suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                for folder in made:
                    folder.rmdir()
    return file


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else 0


def _complete(part: Path, url: str, published: Published) -> None:
    most, failures = _size(part), 0
    with tqdm(
        desc=f"downloading {published.title}",
        total=published.size,
        initial=most,
        unit="B",
        unit_scale=True,
        delay=2,
        mininterval=seconds_between_updates(),
        disable=is_silenced(),
    ) as bar:
        while _size(part) < published.size:
            try:
                _extend(part, url, published.size, bar)
            except _PassingError:
                if _size(part) > most:
                    most, failures = _size(part), 0
                if failures == (len(_PAUSES) if most else 1):
                    raise
                time.sleep(_PAUSES[failures])
                failures += 1


def _extend(part: Path, url: str, size: int, bar: tqdm) -> None:
    """Adds the rest of the archive to `part`, or as much as comes before the connection fails."""
    import requests  # slow to import
    import urllib3

    start = _size(part)
    headers = {"Range": f"bytes={start}-", "Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_PATIENCE_SECONDS) as reply:
            if not reply.ok:
                kind = _PassingError if reply.status_code in _WORTH_A_RETRY else ValueError
                raise kind(f"the server answered {reply.status_code} {reply.reason}")
            if reply.headers.get("Content-Type", "").startswith("text/html"):
                raise ValueError("the server sent a web page, such as one to sign in")
            if reply.status_code != HTTPStatus.PARTIAL_CONTENT:  # it sends all of the file again
                start = 0
            offered = start + int(reply.headers.get("Content-Length", size - start))
            if offered != size:
                raise ValueError(f"the server's file has {offered:,} bytes, not {size:,}")
            bar.update(start - bar.n)
            with part.open("ab" if start else "wb") as file:
                # Some servers label the archive's own gzip as an encoding, which must stay.
                for chunk in reply.raw.stream(_CHUNK_BYTES, decode_content=False):
                    bar.update(file.write(chunk))
                    if file.tell() > size:
                        break
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise _PassingError(one_line(_first_cause(error))) from error
    if _size(part) < size:
        raise _PassingError("the server stopped early")


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__context__) if error.__context__ else error


def _require_checksum(part: Path, published: Published) -> None:
    with part.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if checksum != published.sha256:
        part.unlink()
        raise ValueError("its checksum is not the published one")
