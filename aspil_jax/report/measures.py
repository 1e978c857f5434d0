"""The numbers that a table or a chart may take from a run's results."""

from collections.abc import Callable

from aspil_jax.incremental.metrics import average_accuracy, backward_transfer
from aspil_jax.report.runs import Group, Results
from aspil_jax.report.tables import Spread


def new_accuracy(results: Results) -> list[float | None]:
    return [row[-1] for row in results["accuracy_matrix"]]


def square_matrix(results: Results) -> list[list[float | None]]:
    rows = results["accuracy_matrix"]
    return [row + [None] * (len(rows) - len(row)) for row in rows]


def _latest(results: Results, key: str, unit: float = 1) -> float | None:
    """An older release did not record every key."""
    value = results.get(key, [None])[-1]
    return None if value is None else value / unit


MEASURES: dict[str, Callable[[Results], float | None]] = {
    "Average": lambda results: results["average_accuracy"],
    "Last": lambda results: results["final_accuracy"],
    "Forgetting": lambda results: results["forgetting"],
    "Old classes": lambda results: average_accuracy(results["old_accuracy"]),
    "New classes": lambda results: average_accuracy(new_accuracy(results)[1:]),
    "First task": lambda results: results["accuracy_matrix"][-1][0],
    "Last, head": lambda results: _latest(results, "head_accuracy"),
    "Last, nearest mean": lambda results: _latest(results, "nearest_mean_accuracy"),
    "Backward transfer": lambda results: backward_transfer(results["accuracy_matrix"]),
    "Last, top-5": lambda results: _latest(results, "top5_accuracy"),
    "Last, task-aware": lambda results: _latest(results, "task_aware_accuracy"),
    "MFLOPs an image": lambda results: _latest(results, "inference_flops", 1e6),
    "MB with exemplars": lambda results: _latest(results, "memory_bytes", 1e6),
    "Minutes": lambda results: sum(sum(task.values()) for task in results["seconds"]) / 60,
    "Million parameters": lambda results: results["parameters"][-1] / 1e6,
}


def measured(group: Group, measure: str) -> Spread | None:
    return Spread.of(group.values(MEASURES[measure]))
