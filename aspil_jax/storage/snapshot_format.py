"""Turns a task's snapshot into the arrays and the JSON record that are saved, and back."""

import dataclasses
from typing import Any

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.known_images import KnownImages
from aspil_jax.models.encoders.encoder import FEATURE_TYPE, Encoder
from aspil_jax.models.network import Architecture
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.store import Record

_OPTIONAL = ("class_means", "notes", "confusion", "row_labels", "exemplar_values")
_OF_KNOWN_IMAGES = ("digests", "labels", "named_digests")


def packed(snapshot: TaskSnapshot) -> tuple[dict[str, Any], Record]:
    record: Record = {
        "architecture": dataclasses.asdict(snapshot.architecture),
        "image_shape": snapshot.memory.images.shape[1:],
        "config": snapshot.config,
        "results": snapshot.results,
        "command": snapshot.command,
    }
    optional = {name: getattr(snapshot, name) for name in (*_OPTIONAL, "regions")}
    optional["memory"] = snapshot.memory._asdict()
    if snapshot.held_out_set:
        held_out, counts, known = snapshot.held_out_set
        optional |= {"held_out": held_out._asdict(), "held_out_counts": counts}
        optional |= {name: getattr(known, name) for name in _OF_KNOWN_IMAGES}
        record["hashed_names"] = known.hashed_names
    arrays = {"variables": snapshot.variables}
    for name, tree in optional.items():
        if any(leaf.size for leaf in jax.tree.leaves(tree)):  # orbax refuses empty arrays
            arrays[name] = tree
    return arrays, record


def unpacked(arrays: dict[str, Any], record: Record, encoder: Encoder | None) -> TaskSnapshot:
    none = {
        "images": np.zeros((0, *record["image_shape"]), FEATURE_TYPE if encoder else np.uint8),
        "labels": np.zeros(0, np.int32),
    }
    memory, held_out = (LabelledImages(**arrays.get(n, none)) for n in ("memory", "held_out"))
    held_out_set = None
    if "held_out_counts" in arrays:
        known = KnownImages(
            **{name: arrays[name] for name in _OF_KNOWN_IMAGES if name in arrays},
            hashed_names=tuple(map(tuple, record["hashed_names"])),
        )
        held_out_set = HeldOutSet(held_out, arrays["held_out_counts"], known)
    return TaskSnapshot(
        architecture=Architecture(**record["architecture"]),
        variables=arrays["variables"],
        regions=arrays.get("regions", {}),
        memory=memory,
        held_out_set=held_out_set,
        config=record["config"],
        results=record["results"],
        command=record["command"],
        encoder=encoder,
        **{name: arrays.get(name) for name in _OPTIONAL},
    )
