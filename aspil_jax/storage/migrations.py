"""Brings the records that earlier releases saved up to date, in memory. No file is rewritten."""

from aspil_jax.storage.store import Record


def current_task_record(record: Record) -> Record:
    if "command" in record:
        return record
    # Only `learn` goes on past the tasks that the config plans.
    task, planned = len(record["results"]["task_sizes"]), record["config"]["data"]["task_sizes"]
    return record | {"command": "learn" if task > len(planned) else "train"}


def current_rolling_record(record: Record) -> Record:
    return {"diagnoses": {}} | record
