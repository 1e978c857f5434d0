"""Holds each image's pixels, features or origin once, for all the revisions that have it."""

import itertools
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from aspil_jax.system.atomic import replacing


def as_arrays(rows: Sequence[bytes]) -> dict[str, np.ndarray]:
    lengths = np.array(list(map(len, rows)), np.int64)
    return {"content": np.frombuffer(b"".join(rows), np.uint8), "lengths": lengths}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[bytes]:
    content, ends = arrays["content"].tobytes(), arrays["lengths"].cumsum().tolist()
    return [content[start:stop] for start, stop in itertools.pairwise([0, *ends])]


class RowPool:
    """Numbered rows of bytes. Each revision that brings new ones adds a file of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def rows(self) -> dict[int, bytes]:
        return {number: row for _, part in self._parts() for number, row in part.items()}

    def numbers_of(self, rows: Sequence[bytes]) -> np.ndarray:
        """Returns each row's number, and first stores those that have none."""
        number_of = {row: number for number, row in self.rows().items()}
        first = max(number_of.values(), default=0) + 1
        if new := dict(enumerate(dict.fromkeys(r for r in rows if r not in number_of), first)):
            self.folder.mkdir(parents=True, exist_ok=True)
            _write(self.folder / f"{first}.npz", new)
            number_of |= {row: number for number, row in new.items()}
        return np.array([number_of[row] for row in rows], np.int64)

    def keep_only(self, numbers: set[int]) -> None:
        for file, part in self._parts():
            if not (kept := {number: row for number, row in part.items() if number in numbers}):
                file.unlink()
            elif len(kept) < len(part):
                _write(file, kept)

    def _parts(self) -> Iterator[tuple[Path, dict[int, bytes]]]:
        """Skips a damaged or missing file. A revision that needs it then fails its checksum."""
        for file in list(self.folder.glob("[0-9]*.npz")):
            try:
                with np.load(file) as arrays:
                    part = dict(zip(arrays["numbers"].tolist(), from_arrays(arrays), strict=True))
            except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
                continue
            yield file, part


def _write(file: Path, part: Mapping[int, bytes]) -> None:
    with replacing(file) as draft, draft.open("wb") as stream:
        np.savez(stream, allow_pickle=False, numbers=list(part), **as_arrays(list(part.values())))
