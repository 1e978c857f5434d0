"""A report's folder. It replaces the files of an earlier report, and no others."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from aspil_jax.errors import InputError
from aspil_jax.system.atomic import replacing

PAGE = "report.html"

_LEDGER = ".aspil-report"  # lists the files that a report has written here
_REPORT_FILE = re.compile(rf"{re.escape(PAGE)}|(figures|pdf|tables)/[\w-]+\.\w+")


class ReportFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, and a report needs a folder. Choose another.")
        self._require_free([PAGE], self._earlier_files())

    def replace_with(self, files: Mapping[str, bytes]) -> None:
        earlier = self._earlier_files()  # another part of a sweep may have reported meanwhile
        self._require_free(files, earlier)
        self._write(_LEDGER, "\n".join(sorted({*earlier, *files})).encode())
        for name, content in files.items():
            self._write(name, content)
        for name in earlier - files.keys():
            (self.path / name).unlink(missing_ok=True)
        self._write(_LEDGER, "\n".join(files).encode())

    def _earlier_files(self) -> set[str]:
        try:
            names = (self.path / _LEDGER).read_text(errors="replace").split()
        except FileNotFoundError:
            return set()
        return set(filter(_REPORT_FILE.fullmatch, names))

    def _require_free(self, names: Iterable[str], earlier: set[str]) -> None:
        for name in names:
            if name not in earlier and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} is not from an earlier report, and would be overwritten. "
                    "Move it away, or choose another folder."
                )

    def _write(self, name: str, content: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path / name) as draft:
            draft.write_bytes(content)
