"""Keeps the features that an encoder has computed, by the content of each image."""

import contextlib
import sqlite3
import warnings
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from aspil_jax.models.encoders.encoder import FEATURE_TYPE

_SECONDS_TO_WAIT = 60  # for another process that is writing


class FeatureCache:
    """One SQLite file, which several processes can share and a kill leaves whole."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._is_usable = True
        self.saved = 0  # images, by this object

    def get(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """Returns the features of those `keys` that it has, and that pass their checksum."""
        found = {}
        if self._is_usable:
            with self._or_without_cache(), self._connection() as table:
                for key in keys:
                    for row, crc in table.execute("SELECT row, crc FROM rows WHERE key = ?", [key]):
                        if isinstance(row, bytes) and zlib.crc32(key + row) == crc:
                            found[key] = np.frombuffer(row, FEATURE_TYPE)
        return found

    def put(self, keys: Sequence[bytes], features: np.ndarray) -> None:
        if self._is_usable:
            with self._or_without_cache(), self._connection() as table:
                pairs = zip(keys, (row.tobytes() for row in features), strict=True)
                rows = [(key, row, zlib.crc32(key + row)) for key, row in pairs]
                table.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)
                self.saved += len(keys)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(self._file, timeout=_SECONDS_TO_WAIT)
        with contextlib.closing(connection) as table, table:
            table.execute(
                "CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, row BLOB, crc INT)"
            )
            yield table

    @contextlib.contextmanager
    def _or_without_cache(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._is_usable = False
            warnings.warn(
                f"Going on without the feature cache {self._file} ({error}). It is safe to delete.",
                stacklevel=2,
            )
