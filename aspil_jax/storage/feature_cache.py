"""Keeps the features that an encoder has computed, by the content of each image."""

import contextlib
import sqlite3
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from aspil_jax.models.encoders.encoder import FEATURE_TYPE
from aspil_jax.system.runtime import cache_folder

_SECONDS_TO_WAIT = 60  # for another process that is writing


class FeatureCache:
    """One SQLite file, which several processes can share and a kill leaves whole."""

    def __init__(self, name: str) -> None:
        self._file = cache_folder() / "features" / f"{name}.sqlite"
        self._is_usable = True
        self.saved = 0  # images, by this object

    def get(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """Returns the features of those `keys` that it has."""
        found = {}
        if self._is_usable:
            with self._or_without_cache(), self._connection() as table:
                for key in keys:
                    for (row,) in table.execute("SELECT row FROM features WHERE key = ?", [key]):
                        found[key] = np.frombuffer(row, FEATURE_TYPE)
        return found

    def put(self, keys: Sequence[bytes], features: np.ndarray) -> None:
        if self._is_usable:
            with self._or_without_cache(), self._connection() as table:
                rows = zip(keys, (row.tobytes() for row in features), strict=True)
                table.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
                self.saved += len(keys)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._file, timeout=_SECONDS_TO_WAIT)
        with contextlib.closing(connection) as table, table:
            table.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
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
