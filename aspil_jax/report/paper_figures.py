"""The paper's figures that set a sweep's runs side by side. Each shows the first seed."""

import itertools
from collections.abc import Callable, Sequence

from aspil_jax.errors import InputError
from aspil_jax.report.drawing import Picture, canvas, label, tick_whole_numbers
from aspil_jax.report.logged_losses import logged_losses
from aspil_jax.report.network_charts import draw_confusion
from aspil_jax.report.runs import Group
from aspil_jax.system.terminal import note

Draw = Callable[[Sequence[Group]], list[Picture]]

_TASKS_OF_FIGURE_11 = (3, 5)
_LOSS_OF_FIGURE_14 = "integrate/cross_entropy"  # the total has the margin term in only one run


def figure_11(groups: Sequence[Group]) -> list[Picture]:
    """Returns each run's confusion after tasks 3 and 5, or after its last if it has fewer."""
    tasks = sorted({min(task, len(groups[0].classes)) for task in _TASKS_OF_FIGURE_11})
    figure = canvas(1 + 4 * len(groups), 4 * len(tasks))
    panels = figure.subplots(len(tasks), len(groups), squeeze=False)
    for axes, (task, group) in zip(panels.flat, itertools.product(tasks, groups), strict=True):
        try:
            snapshot = group.first.folder.snapshot(task)
        except InputError as error:
            note(f"warning: Figure 11 is left out. {error}")
            return []
        if snapshot.confusion is None:
            note(f"warning: Figure 11 is left out, as {group.name} has stored no confusion.")
            return []
        image = draw_confusion(axes, snapshot.confusion, snapshot.task_sizes)
        axes.set_title(f"{label(group.name)}, {len(snapshot.confusion)} classes")
    figure.colorbar(image, ax=panels, label="Share of the true class (%)", shrink=0.6)
    caption = "Confusion with and without isolation (figure 11). Lines divide the tasks."
    return [Picture.of(figure, "figure11", caption)]


def figure_14(groups: Sequence[Group]) -> list[Picture]:
    """Returns, for each task after the first, the runs' loss by epoch and their accuracy."""
    if not (tasks := range(2, len(groups[0].classes) + 1)):
        return []
    figure = canvas(1 + 3.2 * len(tasks), 3.6)
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for group in groups:
        results = group.first.results
        losses = logged_losses(group.first.folder.path, _LOSS_OF_FIGURE_14)
        ends = list(itertools.accumulate(results["steps"]))
        for axes, task in zip(panels, tasks, strict=True):
            of_task = [
                loss for step, loss in losses.items() if ends[task - 2] < step <= ends[task - 1]
            ]
            name = f"{label(group.name)}: {results['accuracy'][task - 1]:.1f}%"
            axes.plot(range(1, len(of_task) + 1), of_task, label=name)
            axes.set(title=f"Task {task}", xlabel="Epoch of integration")
            tick_whole_numbers(axes.xaxis)
            axes.legend()
    panels[0].set_ylabel("Cross-entropy")
    caption = "Training with and without the margin loss, and the accuracy after it (figure 14)."
    return [Picture.of(figure, "figure14", caption)]
