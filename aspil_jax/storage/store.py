"""Numbered orbax snapshots in one folder.

Each is a tree of NumPy arrays with no device axis, so it opens on any device count, beside a JSON
record that carries the format version and a checksum. Orbax shows one only once it is complete.
"""

import asyncio
import contextlib
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from aspil_jax.errors import InputError, one_line

FORMAT_VERSION = 4

Record = dict[str, Any]


class SnapshotStore:
    def __init__(self, folder: Path, keep: int | None = None) -> None:
        self.folder, self._keep = folder.absolute(), keep

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def save(self, number: int, arrays: Any, record: Record) -> None:
        record = {"format_version": FORMAT_VERSION, **record}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            record=ocp.args.JsonSave({**record, "checksum": _checksum(arrays, record)}),
        )
        options = ocp.CheckpointManagerOptions(
            create=False,
            enable_async_checkpointing=False,
            multiprocessing_options=_single_process_options(),
            max_to_keep=self._keep,
            cleanup_tmp_directories=True,
        )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with ocp.CheckpointManager(
                self.folder, options=options, item_handlers=_handlers()
            ) as manager:
                if not manager.save(number, args=items):
                    raise OSError("a later one is there already")
        except Exception as error:  # orbax and tensorstore raise many kinds, with no common base
            raise OSError(
                f"Cannot write the snapshot {self.folder / str(number)} ({one_line(error)}). "
                "Earlier ones are kept: if the disk is full, make room and repeat the command."
            ) from error

    def record(self, name: int | str) -> Record:
        """Returns a snapshot's record, without reading or checking its arrays."""
        path = self.folder / str(name)
        with _reading(path):
            record = _handlers()["record"].restore(epath.Path(path / "record"))
            is_readable = record["format_version"] <= FORMAT_VERSION
        if not is_readable:
            raise InputError(
                f"{path} has format {record['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade aspil_jax."
            )
        return record

    def load(self, name: int | str) -> tuple[Any, Record]:
        """Returns a snapshot's arrays and record. It is safe while another one is being written."""
        record = self.record(name)
        with _reading(path := self.folder / str(name)):
            arrays = _array_reader().restore(epath.Path(path / "arrays"))
            if record.pop("checksum") != _checksum(arrays, record):
                raise ValueError("its content has changed since it was saved")
        return arrays, record


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # as in `save`
        raise InputError(
            f"Cannot read the snapshot {path} ({one_line(error)}). If it is damaged, restore it "
            "from a copy. `aspil undo` sets a damaged newest one aside."
        ) from error


class _PatientReader(ocp.type_handlers.NumpyHandler):
    """Waits for every array before it raises.

    Orbax's own closes its event loop at the first error, and each read still under way then prints
    a traceback.
    """

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> Sequence[np.ndarray]:
        read = super().deserialize
        reads = (read([info], args and [args[place]]) for place, info in enumerate(infos))
        arrays: list[np.ndarray] = []
        for result in await asyncio.gather(*reads, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            arrays += result
        return arrays


def _array_reader() -> ocp.PyTreeCheckpointHandler:
    kinds = ocp.type_handlers
    registry = kinds.create_type_handler_registry(
        (np.ndarray, _PatientReader()),
        (jax.Array, kinds.ArrayHandler()),  # a plugin's hooks may return these too
        *((kind, kinds.ScalarHandler()) for kind in (int, float, np.number)),
    )
    return ocp.PyTreeCheckpointHandler(
        type_handler_registry=registry, multiprocessing_options=_single_process_options()
    )


def _single_process_options() -> ocp.options.MultiprocessingOptions:
    """Returns orbax options under which this process waits for no other."""
    index = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})


def _handlers() -> dict[str, Any]:
    return {
        "arrays": ocp.StandardCheckpointHandler(multiprocessing_options=_single_process_options()),
        "record": ocp.JsonCheckpointHandler(multiprocessing_options=_single_process_options()),
    }


def _checksum(arrays: Any, record: Record) -> int:
    """Returns a CRC of the record and arrays, since orbax does not notice bytes changed on disk."""
    checksum = zlib.crc32(json.dumps(record, sort_keys=True).encode())
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
