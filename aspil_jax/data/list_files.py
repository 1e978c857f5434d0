"""Finds the files that a list names, which may lack their suffix or their folder."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import Walk
from aspil_jax.data.list_columns import ListRow
from aspil_jax.data.masks import is_mask_folder
from aspil_jax.data.splits import role_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note

_DEEPEST = 4  # a list may lie in a home folder


class NearbyFiles:
    """The images in and under `folder`, which are listed only if a path needs looking for."""

    def __init__(self, table: Path, folder: Path) -> None:
        self._table, self._folder = table, folder

    def has(self, cell: str) -> bool:
        return bool(self._matches(cell))

    def of(self, rows: Sequence[ListRow]) -> list[Path]:
        """Returns each row's file. One that is not found is left for the decoder to report."""
        every = self.candidates(rows)
        for row, files in zip(rows, every, strict=True):
            if len(files) > 1:
                raise InputError(
                    f"{self._table}, line {row.line}: {row.path!r} may be any of these files. "
                    f"Write out the paths, or move the others away.{bulleted(files[:5])}"
                )
        return [
            files[0] if files else _as_written(self._folder, row.path)
            for row, files in zip(rows, every, strict=True)
        ]

    def candidates(self, rows: Sequence[ListRow]) -> list[list[Path]]:
        """Returns the files that each row may mean."""
        for folder in (self._folder, Path(os.path.abspath(self._folder)).parent):
            if any(os.path.isfile(_as_written(folder, row.path)) for row in rows):
                return [[_as_written(folder, row.path)] for row in rows]
        matches = [self._matches(row.path) for row in rows]
        # train/ and test/ may both have a 1.jpg, and one must never stand in for the other.
        roles = [role_of(row.split) or role_of(self._table.stem) or "train" for row in rows]
        by_split = [self._in_split(*pair) for pair in zip(matches, roles, strict=True)]
        with_folders = {role for role, files in zip(roles, by_split, strict=True) if files}
        every = [
            _in_its_class(in_split if role in with_folders else anywhere, row)
            for row, role, in_split, anywhere in zip(rows, roles, by_split, matches, strict=True)
        ]
        if folders := {file.parent for files in every for file in files}:
            note(f"Found its images in {os.path.commonpath(folders) or '.'}.")
        return every

    def _in_split(self, files: list[Path], role: str) -> list[Path]:
        return [f for f in files if role in map(role_of, f.parent.relative_to(self._folder).parts)]

    def _matches(self, cell: str) -> list[Path]:
        *folders, name = class_name(cell).replace("\\", "/").removeprefix("./").split("/")
        ending = "/".join(["", *folders])
        files = self._by_name.get(name) or self._by_name.get(name.removesuffix(".0"), [])  # pandas
        if found := [file for file in files if _text(file.parent).endswith(ending)]:
            return found
        # A list from another machine has that machine's folders in front.
        return [f for f in files if ending.endswith(_text(f.parent.relative_to(self._folder)))]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name: dict[str, list[Path]] = {}
        for file in _images(self._folder, _DEEPEST):
            for name in (file.name, file.stem):
                by_name.setdefault(class_name(name), []).append(file)
        return by_name


def _text(folder: Path) -> str:
    return class_name(f"/{folder.as_posix()}")


def _in_its_class(files: list[Path], row: ListRow) -> list[Path]:
    return [file for file in files if class_name(file.parent.name) in row.labels] or files


def _images(folder: Path, depth: int) -> Iterator[Path]:
    with contextlib.suppress(InputError):  # a folder that cannot be read may be anybody's
        images, folders, _ = Walk().entries(folder)
        yield from images
        for inner in folders if depth else ():
            yield from () if is_mask_folder(inner.name) else _images(inner, depth - 1)


def _as_written(folder: Path, path: str) -> Path:
    file = folder / os.path.expanduser(path)
    return file if "\\" not in path or os.path.exists(file) else folder / path.replace("\\", "/")
