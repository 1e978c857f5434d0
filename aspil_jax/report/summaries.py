"""The report's tables."""

import functools
from collections.abc import Sequence

import numpy as np

from aspil_jax.report.measures import COSTS, cost_by_task, measured, square_matrix
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Cell, Spread, Table

_ACCURACIES = ("Average", "Last", "Forgetting", "Last, head", "Last, nearest mean")


def count_title(groups: Sequence[Group]) -> str:
    """Returns the title of the column that counts each group's runs."""
    return "Repeats" if any(group.varies_order for group in groups) else "Seeds"


def summary(groups: Sequence[Group]) -> Table:
    images = " or ".join(sorted({group.first.results["scored_on"] for group in groups}))
    rows = [
        [group.name, len(group.runs), *(measured(group, name) for name in _ACCURACIES)]
        for group in groups
    ]
    title = f"Accuracy in percent on the {images} images"
    return Table("summary", title, ["Run", count_title(groups), *_ACCURACIES], rows)


def further_measures(groups: Sequence[Group]) -> Table:
    names = ("Backward transfer", "Last, top-5", "Last, task-aware")
    rows = [[group.name, *(measured(group, name) for name in names)] for group in groups]
    return Table("further", "Further measures, in percent", ["Run", *names], rows)


def by_task(groups: Sequence[Group]) -> Table:
    tasks = max(len(group.classes) for group in groups)
    rows: list[list[Cell]] = []
    for group in groups:
        accuracy = map(Spread.of, group.values(lambda results: results["accuracy"]).T)
        rows.append([group.name, *accuracy, *[None] * (tasks - len(group.classes))])
    header = ["Run", *(f"Task {task}" for task in range(1, tasks + 1))]
    return Table("by-task", "Accuracy on all classes seen, after each task", header, rows)


def cost(groups: Sequence[Group]) -> Table:
    rows = [
        [
            group.name,
            group.first.settings["method"],
            measured(group, "Minutes"),
            group.first.results["parameters"][-1],
            measured(group, "MFLOPs an image"),
            measured(group, "MB with exemplars"),
            sum(group.first.results["memory_counts"]),
            ", ".join(group.first.results["environment"]["devices"]),
        ]
        for group in groups
    ]
    header = ["Run", "Method", "Minutes", "Parameters", "MFLOPs an image", "MB with exemplars"]
    title = "Time without compilation, and parameters without the head"
    if older := [
        group.name
        for group in groups
        if any(run.results["environment"]["seconds_include_compilation"] for run in group.runs)
    ]:
        title += f". An older release counted compilation in {', '.join(older)}"
    return Table("cost", title, [*header, "Exemplars", "Devices"], rows)


def differing_settings(groups: Sequence[Group]) -> Table:
    """Returns a table of the fields whose value is not the commonest among runs that read them."""
    rows = []
    for group in groups:
        for field, value in group.first.settings.items():
            values = [str(g.first.settings[field]) for g in groups if field in g.first.settings]
            if field != "method" and str(value) != (commonest := max(values, key=values.count)):
                rows.append([group.name, field, str(value), commonest])
    return Table("settings", "Settings that differ", ["Run", "Field", "Value", "Others"], rows)


def matrix(group: Group) -> Table:
    tasks = range(1, len(group.classes) + 1)
    cells = np.moveaxis(group.values(square_matrix), 0, -1)
    rows = [[f"After task {task}", *map(Spread.of, cells[task - 1])] for task in tasks]
    header = ["", *(f"Task {task}" for task in tasks)]
    return Table("matrix", "Accuracy on each task's classes", header, rows)


def cost_of_each_task(group: Group) -> Table:
    columns = [group.values(functools.partial(cost_by_task, title)).T for title in COSTS]
    rows: list[list[Cell]] = [
        [f"After task {task}", *map(Spread.of, cells)]
        for task, cells in enumerate(zip(*columns, strict=True), 1)
    ]
    title = "Cost after each task, with the head left out of the parameters"
    return Table("cost", title, ["", *COSTS], rows)


def by_class(confusion: np.ndarray, names: Sequence[str]) -> Table:
    rows: list[list[Cell]] = []
    for label, counts in enumerate(confusion):
        wrong = np.where(np.arange(len(counts)) == label, 0, counts)
        accuracy = Spread(100 * counts[label] / counts.sum()) if counts.any() else None
        mistake = names[int(wrong.argmax())] if wrong.any() else ""
        rows.append([names[label], round(float(counts.sum())), accuracy, mistake])
    return Table("classes", "Each class", ["Class", "Images", "Accuracy", "Most taken for"], rows)
