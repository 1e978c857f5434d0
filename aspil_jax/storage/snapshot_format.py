"""Turns a task's snapshot into the arrays and the JSON record that are saved, and back.

An experiment's snapshot stands alone. One of `learn` or an edit names its images in the workdir's
pool of rows, and leaves out a head that can be solved from them.
"""

import dataclasses
import json
import struct
import zlib
from typing import Any

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.known_images import KnownImages, Origin
from aspil_jax.errors import InputError
from aspil_jax.heads.head import Head, HeadSettings
from aspil_jax.models.encoders.encoder import FEATURE_TYPE, Encoder
from aspil_jax.models.network import Architecture
from aspil_jax.storage.row_pool import RowPool, as_arrays, from_arrays
from aspil_jax.storage.snapshots import HeadSnapshot, NetworkSnapshot, TaskSnapshot
from aspil_jax.storage.store import Record

Arrays = dict[str, Any]

_OF_A_NETWORK = ("variables", "class_means", "notes", "row_labels", "exemplar_values")
_OF_KNOWN_IMAGES = ("labels", "named_digests", "uses", "originals")
_OF_ALL = ("config", "results", "command", "logit_scale")
_KEPT = ("memory", "held_out")
_ORIGIN = struct.Struct("<QQH")  # the digest, the key and the sketch's length


def packed(snapshot: TaskSnapshot, pool: RowPool | None) -> tuple[Arrays, Record]:
    record: Record = {name: getattr(snapshot, name) for name in _OF_ALL}
    record["image_shape"] = snapshot.memory.images.shape[1:]
    arrays: Arrays = {"confusion": snapshot.confusion, "memory": snapshot.memory._asdict()}
    if isinstance(snapshot, NetworkSnapshot):
        record["architecture"] = dataclasses.asdict(snapshot.architecture)
        arrays |= {name: getattr(snapshot, name) for name in (*_OF_A_NETWORK, "regions")}
    elif isinstance(snapshot, HeadSnapshot) and snapshot.settings and pool:
        record["head_settings"] = snapshot.settings._asdict()
    elif isinstance(snapshot, HeadSnapshot):
        arrays["head"] = {k: v for k, v in snapshot.head._asdict().items() if v is not None}
    if snapshot.held_out_set:
        held_out, counts, known = snapshot.held_out_set
        arrays |= {"held_out": held_out._asdict(), "held_out_counts": counts}
        arrays |= {name: getattr(known, name) for name in _OF_KNOWN_IMAGES}
        record["hashed_names"] = known.hashed_names
    rows = list(map(_as_row, snapshot.known.origins))
    if pool:
        rows += [image.tobytes() for name in _KEPT for image in arrays[name].pop("images")]
        arrays["row_steps"] = np.diff(pool.numbers_of(rows), prepend=0)  # mostly 1, so they pack
        record["rows_checksum"] = zlib.crc32(b"".join(rows))
    else:
        arrays["origins"] = as_arrays(rows)
    # Orbax refuses empty arrays.
    return {k: v for k, v in arrays.items() if any(a.size for a in jax.tree.leaves(v))}, record


def row_numbers(arrays: Arrays) -> list[int]:
    return np.cumsum(arrays.get("row_steps", ())).tolist()


def unpacked(
    arrays: Arrays, record: Record, encoder: Encoder | None, pool: RowPool | None = None
) -> TaskSnapshot:
    rows = from_arrays(arrays["origins"]) if "origins" in arrays else []
    if pool and "rows_checksum" in record:
        pooled = pool.rows()
        rows = [pooled.get(number, b"") for number in row_numbers(arrays)]
        if zlib.crc32(b"".join(rows)) != record["rows_checksum"]:
            raise InputError(
                f"A file in {pool.folder} is damaged or missing. Restore it from a copy. "
                "`aspil undo` sets the newest revision aside."
            )
    start, kept = len(arrays.get("labels", ())), {}
    origins = list(map(_from_row, rows[:start]))
    for name in _KEPT:
        part = arrays.get(name, {"labels": np.zeros(0, np.int32)})
        content = b"".join(rows[start : (start := start + len(part["labels"]))])
        images = np.frombuffer(content, FEATURE_TYPE if encoder else np.uint8)
        kept[name] = LabelledImages(**{"images": images.reshape(-1, *record["image_shape"])} | part)
    common: Arrays = {name: record[name] for name in _OF_ALL}
    common |= {"memory": kept["memory"], "confusion": arrays.get("confusion")}
    common |= {"held_out_set": None, "encoder": encoder}
    if "held_out_counts" in arrays:
        known = KnownImages(
            origins,
            hashed_names=tuple(map(tuple, record["hashed_names"])),
            **{name: arrays[name] for name in _OF_KNOWN_IMAGES if name in arrays},
        )
        common["held_out_set"] = HeldOutSet(kept["held_out"], arrays["held_out_counts"], known)
    if "head" in arrays:
        return HeadSnapshot(solved_head=Head(**arrays["head"]), **common)
    if "head_settings" in record:
        return HeadSnapshot(settings=HeadSettings(**record["head_settings"]), **common)
    common |= {name: arrays.get(name) for name in _OF_A_NETWORK}
    architecture = Architecture(**record["architecture"])
    return NetworkSnapshot(architecture=architecture, regions=arrays.get("regions", {}), **common)


def origins_as_arrays(origins: list[Origin]) -> dict[str, np.ndarray]:
    return as_arrays(list(map(_as_row, origins)))


def _as_row(origin: Origin) -> bytes:
    digest, key, sketch, path, group = origin
    text = json.dumps([path, group]).encode() if path or group else b""
    return _ORIGIN.pack(digest, key, len(sketch)) + sketch + text


def _from_row(row: bytes) -> Origin:
    digest, key, length = _ORIGIN.unpack_from(row)
    sketch, text = row[_ORIGIN.size :][:length], row[_ORIGIN.size + length :]
    return Origin(digest, key, sketch, *(json.loads(text) if text else ()))
