"""The figures that need only the runs' results."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aspil_jax.incremental.metrics import comparable, forgetting
from aspil_jax.report.drawing import Picture, canvas, label, tick_whole_numbers
from aspil_jax.report.idle_parts import SIGNS
from aspil_jax.report.measures import COSTS, cost_by_task, measured, new_accuracy, square_matrix
from aspil_jax.report.runs import Group, Results

_COLOURS = 10  # in matplotlib's cycle
_MOST_ANNOTATED_TASKS = 12


def comparisons(groups: Sequence[Group]) -> list[Picture]:
    """Returns the figures that compare the groups: accuracy, forgetting and cost."""
    band = " A band is one deviation over repeats." if any(len(g.runs) > 1 for g in groups) else ""
    curves = _lines(groups, {"Accuracy (%)": lambda results: results["accuracy"]})
    pictures = [Picture.of(curves, "curves", f"Accuracy on all classes seen.{band}")]
    if any(len(group.classes) > 1 for group in groups):
        sides = {"Old classes (%)": lambda r: r["old_accuracy"], "New classes (%)": new_accuracy}
        drops = _lines(groups, {"Forgetting (points)": _forgetting_so_far})
        pictures += [
            Picture.of(drops, "forgetting", "The earlier tasks' mean drop from their best."),
            Picture.of(_lines(groups, sides), "old-and-new", "Old against new accuracy."),
        ]
    if any(len(set(group.first.results["parameters"])) > 1 for group in groups):
        panels = {title: functools.partial(cost_by_task, title) for title in COSTS}
        growth = _lines(groups, panels, shares_scale=False)
        pictures.append(Picture.of(growth, "growth", "What the model costs after each task."))
    return [*pictures, Picture.of(_costs(groups), "cost", "Time and parameters.")]


def _forgetting_so_far(results: Results) -> list[float | None]:
    rows, kinds = results["accuracy_matrix"], results["scored_on_by_task"]
    return [forgetting(comparable(rows[:task], kinds)) for task in range(1, len(rows) + 1)]


def _lines(
    groups: Sequence[Group],
    panels: Mapping[str, Callable[[Results], Any]],
    shares_scale: bool = True,
) -> Figure:
    figure = canvas(3 + 4.5 * len(panels), max(4.2, 0.23 * len(groups) + 0.5))
    all_axes = figure.subplots(1, len(panels), sharex=True, sharey=shares_scale, squeeze=False)[0]
    for axes, (title, measure) in zip(all_axes, panels.items(), strict=True):
        styles = itertools.product(("o-", "s--", "^:", "v-."), range(_COLOURS))
        for group, (style, colour) in zip(groups, itertools.cycle(styles)):
            _line(axes, group, group.values(measure), style, f"C{colour}")
        axes.set(xlabel="Classes learned", ylabel=title)
        tick_whole_numbers(axes.xaxis)
        axes.grid(alpha=0.3)
    figure.legend(handles=all_axes[0].lines, loc="outside right upper", frameon=False)
    return figure


def _line(axes: Axes, group: Group, values: np.ma.MaskedArray, style: str, colour: str) -> None:
    mean = values.mean(0)
    axes.plot(group.classes, mean, style, color=colour, markersize=4, label=label(group.name))
    if len(values) > 1:
        deviation = values.std(0, ddof=1)
        band = mean - deviation, mean + deviation
        axes.fill_between(group.classes, *band, color=colour, alpha=0.2, linewidth=0)


def _costs(groups: Sequence[Group]) -> Figure:
    figure, places = canvas(9, 1 + 0.3 * len(groups)), range(len(groups))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, measure in zip(panels, ("Minutes", "Million parameters"), strict=True):
        means = [spread.mean for group in groups if (spread := measured(group, measure))]
        axes.bar_label(axes.barh(places, means), fmt="%.3g", padding=3)
        axes.set(xlabel=measure, xmargin=0.15)
    panels[0].set_yticks(places, [label(group.name) for group in groups])
    panels[0].invert_yaxis()
    return figure


def activity(group: Group) -> list[Picture]:
    """Returns a figure of how much each of ASPIL's parts acts, if the runs record any."""
    panels = {key: values for key in SIGNS if (values := _by_level(group, key)).count()}
    if not panels:
        return []
    figure = canvas(1 + 2.6 * len(panels), 3.2)
    all_axes = figure.subplots(1, len(panels), sharex=True, squeeze=False)[0]
    for axes, (key, values) in zip(all_axes, panels.items(), strict=True):
        for level, means in enumerate(values.mean(0).T, 1):
            axes.plot(group.classes, means, "o-", markersize=4, label=f"level {level}")
        if values.shape[-1] > 1:
            axes.legend(fontsize=8)
        axes.axhline(SIGNS[key].least, color="grey", linestyle=":")
        axes.set(xlabel="Classes learned", ylabel=f"{SIGNS[key].title} (%)", ymargin=0.1)
        axes.set_ylim(bottom=0)
        tick_whole_numbers(axes.xaxis)
    caption = "How much each part acts after each task. It is idle if every line is under the dots."
    return [Picture.of(figure, "parts", caption)]


def _by_level(group: Group, key: str) -> np.ma.MaskedArray:
    """Returns [seeds, tasks, levels] values, masked where a run has recorded none."""
    rows = [[np.ravel(np.array(value, float)) for value in run.results[key]] for run in group.runs]
    levels = max((len(value) for row in rows for value in row), default=0)
    values = np.full((len(rows), len(group.classes), levels), np.nan)
    for seed, row in enumerate(rows):
        for task, value in enumerate(row):
            values[seed, task, : len(value)] = value
    return np.ma.masked_invalid(values)


def matrix(group: Group) -> Picture:
    accuracy = group.values(square_matrix).mean(0)
    figure, tasks = canvas(5, 4.2), len(accuracy)
    axes = figure.subplots()
    image = axes.imshow(accuracy, vmin=0, vmax=100, cmap="Blues")
    figure.colorbar(image, label="Accuracy (%)")
    if tasks <= _MOST_ANNOTATED_TASKS:
        for (row, column), value in np.ma.ndenumerate(accuracy):
            colour = "white" if value > 60 else "black"
            axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, size=9)
    ticks = np.arange(0, tasks, 1 + tasks // (_MOST_ANNOTATED_TASKS + 1))
    axes.set(xticks=ticks, xticklabels=ticks + 1, yticks=ticks, yticklabels=ticks + 1)
    axes.set(xlabel="Classes of task", ylabel="After task")
    return Picture.of(figure, "matrix", "The accuracy matrix.")
