"""Results as lines of text."""

from collections.abc import Mapping
from typing import Any

from aspil_jax.system.terminal import columns, padded, printable


def percent(value: float | None) -> str:
    return "     -" if value is None else f"{value:6.2f}"


def task_line(results: Mapping[str, Any], task: int) -> str:
    return (
        f"After task {task:>2} ({sum(results['task_sizes'][:task]):>3} classes):"
        f"  old {percent(results['old_accuracy'][task - 1])}"
        f"  new {percent(results['accuracy_matrix'][task - 1][-1])}"
        f"  overall {percent(results['accuracy'][task - 1])}"
    )


def diagnosis_line(task: int, stage: str, found: Mapping[str, float | None]) -> str:
    figures = (f"  {name.replace('_', ' ')} {percent(value)}" for name, value in found.items())
    return f"Task {task:>2}, after {stage + ':':<12}{''.join(figures)}"


def summary(results: Mapping[str, Any]) -> str:
    tasks = range(1, len(results["task_sizes"]) + 1)
    return "\n".join(
        [
            f"{results['method']}, accuracy in percent on the {results['scored_on']} images",
            *(task_line(results, task) for task in tasks),
            f"Average accuracy: {percent(results['average_accuracy'])}",
            f"Last accuracy:    {percent(results['final_accuracy'])}",
            f"Forgetting:       {percent(results['forgetting'])}",
        ]
    )


def evaluation_table(evaluation: Mapping[str, Any]) -> str:
    rows = [
        ("overall", evaluation["accuracy"]),
        *((f"task {task}", value) for task, value in enumerate(evaluation["per_task"], 1)),
        *((f"class {printable(name)}", value) for name, value in evaluation["per_class"].items()),
    ]
    width = max(columns(label) for label, _ in rows)
    heading = (
        f"The model after task {evaluation['task']}, accuracy in percent on "
        f"{evaluation['images']} {evaluation['scored_on']} images"
    )
    return "\n".join(
        [heading, *(f"{padded(name, width)}  {percent(value)}" for name, value in rows)]
    )
