"""Brings the snapshots that earlier releases saved up to date, in memory. No file is rewritten."""

from typing import Any

from aspil_jax.storage.store import Record


def current_task(arrays: dict[str, Any], record: Record) -> tuple[dict[str, Any], Record]:
    if record["format_version"] > 1:
        return arrays, record
    results, planned = record["results"], record["config"]["data"]["task_sizes"]
    # Only `learn` goes on past the tasks that the config plans.
    command = "learn" if len(results["task_sizes"]) > len(planned) else "train"
    added: Record = {"command": command, "encoder_file": "encoder.safetensors"}
    if "digests" in arrays:
        arrays = arrays | {"named_digests": arrays["digests"]}
        del arrays["digests"]
        added["hashed_names"] = [(name, label) for label, name in enumerate(results["class_names"])]
    return arrays, added | record


def current_rolling_record(record: Record) -> Record:
    return {"diagnoses": {}} | record
