"""Brings what earlier releases stored up to date, in memory: snapshots, configs and pickles.

Format 1 is commit 343bd26's, and format 2 is commit 2b7d958's; format 3 lay between releases.
Each function leaves current data as
it is. No other module knows of a field or a value that has gone.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from aspil_jax.config.fields import all_fields
from aspil_jax.config.values import flatten
from aspil_jax.data.known_images import ImageHash, Origin
from aspil_jax.data.layouts import FORMAT_1_LAYOUT
from aspil_jax.errors import InputError
from aspil_jax.incremental.class_table import tasks_of_classes
from aspil_jax.models.channels import Tree
from aspil_jax.storage.snapshot_format import origins_as_arrays, unpacked
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.store import FORMAT_VERSION, Record

_REMOVED_FIELDS = (
    "train.recipe",
    "train.recipe_revision",
    "model.slm_start",
    "model.gbf_start",
    "aspil.revived_gamma",
    "aspil.revived_gamma_relative",
    "aspil.revived_gamma_floor",
)
_LATER_DECAYS = tuple(f"{name}.later_decay" for name in ("wa", "bic", "split_and_bridge"))
# The defaults of formats 1 and 2, where today's differ.
_EARLIER_DEFAULTS = {
    "data.augment": "basic",
    "train.optimiser": "sgd",
    "train.schedule": "steps",
    "train.warmup_share": 0.0,
    "train.label_smoothing": 0.0,
    "train.averaged_share": 0.0,
    "aspil.rate": 2.0,
    "aspil.head": "l2",
    "aspil.split_share": 0.5,
    "aspil.isolation_share": 0.5,
    "aspil.head_epochs": 100,
    "aspil.kd_weight": 1.0,
    "aspil.ce_weight": 0.24,
    "aspil.margin_weight": 0.36,
    "aspil.logit_adjustment": False,
    "aspil.kd_in_isolation": False,
    "aspil.old_ratio": 0.5,
    "aspil.ranking": "gamma",
    "adjusted_kd.kd_weight": 1.0,
    **dict.fromkeys(_LATER_DECAYS, -1.0),
}
_ADDED_TO_THE_PAPERS_CONFIG = {
    "aspil.momentum": 0.0,  # in format 2
    "aspil.decay_vectors": False,  # in format 2
    "aspil.head": "cosine",  # in format 4
}

_OF_FOLDERS = {  # in the configs for folders, since format 4
    "data.fit": "stretch",
    "data.flip": False,
    "data.augment": "photo",
    "model.encoder": "dinov2-mobilenet",
    "ranpac.penalty": 0.2,
}

# Names that plugins were once free to take, each with a field that came with the built-in one.
_LATER_METHODS = {
    "simplecil": "model.encoder",
    "ranpac": "ranpac.adapter_rate",
    "abd": "abd.generator_width",
    "foster": "foster.boost_share",
    "derpp": "derpp.logit_weight",
    "kept_regions": "kept_regions.merge_share",
    "der": "kept_regions.merge_share",
    "memo": "kept_regions.merge_share",
}
_LATER_BACKBONES = {"vit": "model.encoder", "resnet9": "kept_regions.merge_share"}

_LISTS_AFTER_FORMAT_1 = (
    "head_accuracy",
    "nearest_mean_accuracy",
    "diagnosis",
    "intervals",
    "backward_transfer",
    "top5_accuracy",
    "task_aware_accuracy",
    "calibration_error",
    "inference_flops",
    "memory_bytes",
    "live_share",
    "revived_kept",
    "fusion_share",
)


def is_current(record: Record) -> bool:
    return bool(record["format_version"] == FORMAT_VERSION)


def began_in_an_older_format(record: Record) -> bool:
    """Returns whether an earlier release saved the first task of a snapshot's model."""
    return bool(current_results(record["results"])["environment"]["first_format"] < FORMAT_VERSION)


def current_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored config with every field of today, and with those of its plugins."""
    values = _with_plugins_renamed(_without_removed_fields(flatten(stored)))
    if values.get("data.name") == "folders" and values.get("data.task_sizes"):
        values.setdefault("data.layout", FORMAT_1_LAYOUT)  # its split must stay as it was
    defaults = {name: field.default for name, field in all_fields().items()}
    values = defaults | _EARLIER_DEFAULTS | values
    values |= {name: values["train.weight_decay"] for name in _LATER_DECAYS if values[name] == -1}
    if values["aspil.momentum"] == -1:
        values["aspil.momentum"] = None
    return unflatten_dict(values, sep=".")


def _without_removed_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in _REMOVED_FIELDS}


def _with_plugins_renamed(values: dict[str, Any]) -> dict[str, Any]:
    """Adds `_plugin` to the name of a plugin's method or backbone that is now a built-in name."""
    taken = {
        name for name, sign in (_LATER_METHODS | _LATER_BACKBONES).items() if sign not in values
    }
    if any(name.startswith("simplecil.") for name in values):  # the built-in one has no field
        taken.add("simplecil")
    renamed = {}
    for name, value in values.items():
        section, dot, field = name.partition(".")
        if name in ("method", "model.backbone") and value in taken:
            value = f"{value}_plugin"
        renamed[f"{section}_plugin.{field}" if dot and section in taken else name] = value
    return renamed


def values_as_begun(stored: ConfigDict, given: ConfigDict) -> dict[str, Any]:
    """Returns the values that an older run keeps, where a later release changed `given`'s."""
    then, now, fields = flatten(stored), flatten(given), all_fields()
    changed = {name: fields[name].default for name in _EARLIER_DEFAULTS}
    changed |= _OF_FOLDERS if now["data.name"] == "folders" else {}
    of_today = [*changed.items(), *_ADDED_TO_THE_PAPERS_CONFIG.items()]
    kept = {name: then[name] for name, value in of_today if now[name] == value}
    is_divided_as_in_format_1 = then["data.layout"] == FORMAT_1_LAYOUT
    return kept | ({"data.layout": FORMAT_1_LAYOUT} if is_divided_as_in_format_1 else {})


def current_results(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns stored results with every key of today, and None where a task has no record."""
    sizes = stored["task_sizes"]
    missing = {
        "class_tasks": tasks_of_classes(sizes),
        "classes_known": list(itertools.accumulate(sizes)),
        "revision": len(sizes),
        "scored_on_by_task": [stored["scored_on"]] * len(sizes),
        **{name: [None] * len(sizes) for name in _LISTS_AFTER_FORMAT_1},
    }
    environment = {"seconds_include_compilation": True, "first_format": 2} | stored["environment"]
    edits = [
        {"removed_images": 0, "reversed": [], "by_files": bool(edit["moved_images"])} | edit
        for edit in stored.get("edits", ())
    ]
    return {**missing, **stored, "environment": environment, "edits": edits}


def current_task(arrays: dict[str, Any], record: Record) -> tuple[dict[str, Any], Record]:
    if is_current(record):
        return arrays, record
    if record["format_version"] == 1:
        arrays, record = _in_format_2(arrays, record)
    changes: Record = {"config": current_config(record["config"]), "logit_scale": 1.0}
    record = record | changes | {"results": current_results(record["results"])}
    if record["format_version"] < 3:
        fields, variables = _current_network(
            record["architecture"], arrays["variables"], record["config"]
        )
        arrays, record = arrays | {"variables": variables}, record | {"architecture": fields}
    fields = dict(record["architecture"])
    fields.pop("random_features", None)
    if fields.get("reads_features") and fields["backbone"] == "identity":  # a head in closed form
        kernels = {name: layer["kernel"] for name, layer in arrays["variables"]["params"].items()}
        kernel = kernels.pop("head")[:, : len(record["results"]["class_names"])]
        arrays = arrays | {"head": {"kernel": kernel, **kernels}}
    return arrays | _entries(arrays), record | {"architecture": fields}


def _entries(arrays: dict[str, Any]) -> dict[str, Any]:
    """Returns the columns of the known images. Format 1's kept images stand for all of theirs."""
    digests, labels = (np.asarray(arrays.get(name, ())).tolist() for name in ("digests", "labels"))
    pairs = list(zip(digests, labels, strict=True))
    for name in ("memory", "held_out") if len(arrays.get("named_digests", ())) else ():
        if name in arrays and arrays[name]["images"].dtype == np.uint8:
            hashes = [ImageHash(image).digest for image in arrays[name]["images"]]
            pairs += zip(hashes, arrays[name]["labels"].tolist(), strict=True)
    pairs = list(dict.fromkeys(pairs))
    return {
        "origins": origins_as_arrays([Origin(digest) for digest, _ in pairs]),
        "labels": np.array([label for _, label in pairs], np.int32),
        "uses": np.zeros(len(pairs), np.uint8),
        "originals": np.zeros(len(pairs), np.uint64),
    }


def _in_format_2(arrays: dict[str, Any], record: Record) -> tuple[dict[str, Any], Record]:
    results, planned = record["results"], record["config"]["data"]["task_sizes"]
    # Only `learn` goes on past the tasks that the config plans.
    command = "learn" if len(results["task_sizes"]) > len(planned) else "train"
    added: Record = {"command": command, "encoder_file": "encoder.safetensors"}
    if "digests" in arrays:
        arrays = arrays | {"named_digests": arrays["digests"]}
        del arrays["digests"]
        added["hashed_names"] = [(name, label) for label, name in enumerate(results["class_names"])]
    return arrays, added | record


def _current_network(
    stored: Mapping[str, Any], variables: Tree, config: Mapping[str, Any]
) -> tuple[dict[str, Any], Tree]:
    """Returns the architecture's fields, and variables that give the same outputs under them."""
    architecture = dict(stored)
    is_saturated = architecture.pop("slm_start", "saturated") == "saturated"
    is_shut = architecture.pop("gbf_start", "shut") == "shut"
    name = architecture["backbone"]
    is_a_plugins_vit = name == "vit" and "vit" not in variables["params"]["backbone"]
    if is_a_plugins_vit or config["model"]["backbone"] == f"{name}_plugin":
        architecture["backbone"] = f"{name}_plugin"

    # Those starts stored these arrays in other units.
    def converted(path: tuple[str, ...], value: np.ndarray) -> np.ndarray:
        if architecture["slm"] and is_saturated and _is_in_a_mask(path, params):
            return (value - 0.5) / 0.08 if path[-1] == "threshold" else value / 0.32
        if is_shut and path == ("gbf", "gate", "kernel"):
            return value * 16
        if is_shut and path in [("gbf", f"gate{level}", "bias") for level in (1, 2, 3)]:
            return value - 1
        return value

    params = flatten_dict(variables["params"])
    current = {path: converted(path, value) for path, value in params.items()}
    return architecture, {**variables, "params": unflatten_dict(current)}


def _is_in_a_mask(path: tuple[str, ...], params: Mapping[tuple[str, ...], Any]) -> bool:
    """Returns whether `path` is SLM's threshold or part of its F1, under whatever module name."""
    mask = path[:-2] if path[-2] == "f1" else path[:-1]
    is_mask = (*mask, "threshold") in params and (*mask, "f1", "kernel") in params
    return is_mask and path[len(mask)] in ("threshold", "f1")


def current_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes of a pickled estimator, which format 2 did not stamp."""
    if (version := state.pop("format_version", 2)) > FORMAT_VERSION:
        raise InputError(f"This pickle has format {version}, which is too new. Upgrade aspil_jax.")
    if version == FORMAT_VERSION:
        return state
    if isinstance(state["config"], ConfigDict):
        state["config"] = ConfigDict(current_config(state["config"].to_dict()))
    if isinstance(state["overrides"], Mapping):
        kept = _without_removed_fields(state["overrides"]).items()
        state["overrides"] = {name: value for name, value in kept if value != -1}
    if "_snapshot" in state:
        state["_snapshot"] = snapshot = _current_pickled(vars(state["_snapshot"]), version)
        if state["config"] in ("folder_sgd.py", "quickstart_sgd.py"):
            state["config"] = ConfigDict(snapshot.config)
    return state


def _current_pickled(fields: dict[str, Any], version: int) -> TaskSnapshot:
    """Returns a pickled snapshot as if it had been saved in a workdir and loaded again."""
    held_out, counts, (digests, labels, named_digests, hashed_names, *_) = fields["held_out_set"]
    arrays = fields | {"memory": fields["memory"]._asdict(), "held_out": held_out._asdict()}
    arrays |= {"held_out_counts": counts, "digests": digests, "labels": labels}
    record = fields | {"architecture": vars(fields["architecture"]), "hashed_names": hashed_names}
    record |= {"format_version": version, "image_shape": held_out.images.shape[1:]}
    current = current_task(arrays | {"named_digests": named_digests}, record)
    return unpacked(*current, fields["encoder"])
