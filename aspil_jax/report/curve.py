"""The accuracy curve of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aspil_jax.report.text import percent


def draw_curve(results: Mapping[str, Any], file: Path) -> None:
    classes = results["classes_known"]
    new = [row[-1] for row in results["accuracy_matrix"]]
    average, last, forgetting = (
        percent(results[key]).strip()
        for key in ("average_accuracy", "final_accuracy", "forgetting")
    )
    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(classes, results["accuracy"], "o-", linewidth=2.5, label="overall", zorder=3)
    axes.plot(classes[1:], results["old_accuracy"][1:], "s--", label="old classes")
    axes.plot(classes, new, "^:", label="new classes")
    axes.set(
        title=f"{results['method']}: average {average}, last {last}, forgetting {forgetting}",
        xlabel="Classes learned",
        ylabel=f"Accuracy on the {results['scored_on']} images (%)",
        ylim=(-2, 102),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file)
