"""The content of `results.json`."""

import importlib.metadata
import json
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aspil_jax.incremental import metrics
from aspil_jax.incremental.class_table import tasks_of_classes
from aspil_jax.learners.course import Course
from aspil_jax.storage.store import FORMAT_VERSION
from aspil_jax.version import VERSION

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_OF_A_NETWORK = ("nearest_mean_accuracy", "fusion_share", "live_share", "revived_kept", "diagnosis")


def with_task(
    earlier: dict[str, Any] | None,
    course: Course,
    answered: metrics.Answered,
    memory_labels: np.ndarray,
    precision: str,
    **per_task: Any,
) -> dict[str, Any]:
    """Returns the results with one more task. Each of `per_task` extends the list of its name."""
    sizes = course.curriculum.task_sizes[: len(earlier["task_sizes"]) + 1 if earlier else 1]
    scores, (logits, labels, scored_on, *_) = answered.scores(sizes), answered
    in_true_task = metrics.best_in_true_task(logits, labels, sizes)
    per_task = dict.fromkeys(_OF_A_NETWORK) | {"closed_share": []} | per_task
    per_task |= {
        "scored_on_by_task": scored_on,
        "top5_accuracy": answered.scores(sizes, metrics.best_of_five(logits, labels)).accuracy,
        "task_aware_accuracy": answered.scores(sizes, in_true_task).accuracy,
        "calibration_error": metrics.calibration_error(logits, labels),
        "accuracy_matrix": scores.per_task,
        "accuracy": scores.accuracy,
        "old_accuracy": scores.old_accuracy,
        "intervals": {
            "old": scores.interval(0, sum(scores.task_sizes[:-1])),
            "new": scores.task_intervals[-1],
            "overall": scores.interval(),
        },
    }
    classes = sum(scores.task_sizes)
    per_task |= {"task_sizes": scores.task_sizes[-1], "classes_known": classes}
    lists = {name: [*(earlier[name] if earlier else ()), new] for name, new in per_task.items()}
    matrix, kinds = lists["accuracy_matrix"], lists["scored_on_by_task"]
    lists["backward_transfer"] = [
        metrics.backward_transfer(metrics.comparable(matrix[: n + 1], kinds))
        for n in range(len(matrix))
    ]
    comparable = lists["accuracy"][metrics.first_comparable(kinds) :]
    of_first_task = {"seconds_include_compilation": False, "first_format": FORMAT_VERSION}
    if earlier:
        of_first_task = {name: earlier["environment"][name] for name in of_first_task}
    return {
        "method": course.config.method,
        "scored_on": scored_on,
        "average_accuracy": metrics.average_accuracy(comparable),
        "final_accuracy": scores.accuracy,
        "forgetting": metrics.forgetting(metrics.comparable(matrix, kinds)),
        "class_names": list(course.curriculum.class_names[:classes]),
        "class_tasks": tasks_of_classes(scores.task_sizes),
        "revision": earlier["revision"] + 1 if earlier else 1,
        "edits": earlier["edits"] if earlier else [],
        "memory_counts": np.bincount(memory_labels, minlength=classes).tolist(),
        **lists,
        "environment": _environment(course, precision) | of_first_task,
    }


def _environment(course: Course, precision: str) -> dict[str, Any]:
    return {
        "aspil_jax": VERSION,
        "commit": _commit(),
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in jax.devices()],
        "device_count": jax.device_count(),
        "process_count": jax.process_count(),
        "precision": precision,
        **({"encoder_precision": course.encoding.precision} if course.encoding else {}),
    }


def _commit() -> str | None:
    """Returns the checkout's commit, or the one that pip recorded for an install from git."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    for origin in root.glob("aspil_jax-*.dist-info/direct_url.json"):
        return json.loads(origin.read_bytes()).get("vcs_info", {}).get("commit_id")
    return None
