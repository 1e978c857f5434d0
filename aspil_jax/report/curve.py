"""The accuracy curve of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from aspil_jax.incremental.metrics import first_comparable
from aspil_jax.report.drawing import tick_whole_numbers
from aspil_jax.report.text import percent


def draw_curve(results: Mapping[str, Any], file: Path) -> None:
    """Draws the tasks that were scored on the same kind of images as the last."""
    first, kind = first_comparable(results["scored_on_by_task"]), results["scored_on_by_task"][-1]
    classes, overall, old = (
        results[k][first:] for k in ("classes_known", "accuracy", "old_accuracy")
    )
    new = [row[-1] for row in results["accuracy_matrix"][first:]]
    average, last, forgetting = (
        percent(results[key]).strip()
        for key in ("average_accuracy", "final_accuracy", "forgetting")
    )
    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(classes, overall, "o-", linewidth=2.5, label="overall", zorder=3)
    axes.plot(classes, old, "s--", label="old classes")
    axes.plot(classes, new, "^:", label="new classes")
    axes.set(
        title=f"{results['method']}: average {average}, last {last}, forgetting {forgetting}",
        xlabel="Classes learned",
        ylabel=f"Accuracy on the {kind} images (%)",
        ylim=(-2, 102),
    )
    tick_whole_numbers(axes.xaxis)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file)
