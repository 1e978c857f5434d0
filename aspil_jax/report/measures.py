"""The numbers that a table or a chart may take from a run's results."""

import functools
from collections.abc import Callable

from aspil_jax.incremental.metrics import average_accuracy, backward_transfer, comparable
from aspil_jax.report.runs import Group, Results
from aspil_jax.report.tables import Spread

COSTS = {
    "Million parameters": "parameters",
    "MFLOPs an image": "inference_flops",
    "MB with exemplars": "memory_bytes",
}


def new_accuracy(results: Results) -> list[float | None]:
    return [row[-1] for row in results["accuracy_matrix"]]


def square_matrix(results: Results) -> list[list[float | None]]:
    rows = results["accuracy_matrix"]
    return [row + [None] * (len(rows) - len(row)) for row in rows]


def cost_by_task(title: str, results: Results) -> list[float | None]:
    """Returns one of `COSTS` after each task, with None where the run has no record of it."""
    return [None if count is None else count / 1e6 for count in results[COSTS[title]]]


def _last_cost(title: str, results: Results) -> float | None:
    return cost_by_task(title, results)[-1]


MEASURES: dict[str, Callable[[Results], float | None]] = {
    "Average": lambda results: results["average_accuracy"],
    "Last": lambda results: results["final_accuracy"],
    "Forgetting": lambda results: results["forgetting"],
    "Old classes": lambda results: average_accuracy(results["old_accuracy"]),
    "New classes": lambda results: average_accuracy(new_accuracy(results)[1:]),
    "First task": lambda results: results["accuracy_matrix"][-1][0],
    "Last, head": lambda results: results["head_accuracy"][-1],
    "Last, nearest mean": lambda results: results["nearest_mean_accuracy"][-1],
    "Backward transfer": lambda results: backward_transfer(
        comparable(results["accuracy_matrix"], results["scored_on_by_task"])
    ),
    "Last, top-5": lambda results: results["top5_accuracy"][-1],
    "Last, task-aware": lambda results: results["task_aware_accuracy"][-1],
    "Minutes": lambda results: sum(sum(task.values()) for task in results["seconds"]) / 60,
    **{title: functools.partial(_last_cost, title) for title in COSTS},
}


def measured(group: Group, measure: str) -> Spread | None:
    return Spread.of(group.values(MEASURES[measure]))
