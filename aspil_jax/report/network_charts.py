"""The figures that look inside one saved network."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from aspil_jax.incremental.regions import Regions
from aspil_jax.report.drawing import (
    NEW_COLOUR,
    OLD_COLOUR,
    Picture,
    canvas,
    label,
    tick_whole_numbers,
)
from aspil_jax.report.inspection import Inspection

_MOST_NAMED_CLASSES = 30
_MOST_MAPS = 10


def pictures_of(inspection: Inspection) -> list[Picture]:
    pictures = []
    if inspection.confusion is not None and inspection.confusion.any():
        pictures.append(_confusion(inspection, inspection.confusion))
    if len(inspection.images.labels) > 1:
        pictures.append(_features(inspection))
    if (network := inspection.network) and network.regions:
        pictures.append(_gammas(inspection, network.regions))
    if network and network.architecture.slm and any((masks := inspection.masks_by_task()).values()):
        pictures.append(_masks(inspection, masks))
    return pictures


def draw_confusion(axes: Axes, counts: np.ndarray, task_sizes: Sequence[int]) -> AxesImage:
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    for end in np.cumsum(task_sizes)[:-1]:
        for draw in (axes.axhline, axes.axvline):
            draw(end - 0.5, color="grey", linewidth=0.5)
    axes.set(xlabel="Predicted class", ylabel="True class")
    tick_whole_numbers(axes.xaxis, axes.yaxis)
    return axes.imshow(shares, vmin=0, vmax=100, cmap="Blues", interpolation="nearest")


def _confusion(inspection: Inspection, counts: np.ndarray) -> Picture:
    figure = canvas(6.4, 5.4)
    axes = figure.subplots()
    image = draw_confusion(axes, counts, inspection.snapshot.task_sizes)
    figure.colorbar(image, label="Share of the true class (%)")
    if len(counts) <= _MOST_NAMED_CLASSES:
        names = [label(name) for name in inspection.class_names]
        axes.set_xticks(range(len(names)), names, rotation=90, size=7)
        axes.set_yticks(range(len(names)), names, size=7)
    caption = f"Confusion of {counts.sum():,.0f} images (figure 11). Lines divide the tasks."
    return Picture.of(figure, "confusion", caption)


def _features(inspection: Inspection) -> Picture:
    figure, points = canvas(5, 4.2), inspection.principal_components()
    axes = figure.subplots()
    is_new = inspection.images.labels >= sum(inspection.snapshot.task_sizes[:-1])
    for name, chosen, colour in (("old", ~is_new, OLD_COLOUR), ("new", is_new, NEW_COLOUR)):
        if chosen.any():
            x, y = points[chosen].T
            axes.scatter(x, y, s=9, c=colour, label=f"{name} classes", rasterized=True)
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    axes.legend()
    caption = f"The features of {len(points):,} {inspection.images_are} (figure 15)."
    return Picture.of(figure, "features", caption)


def _gammas(inspection: Inspection, regions: Regions) -> Picture:
    values, is_old = inspection.gammas()
    if is_old.all():
        figure = canvas(5, 4.2)
        histogram, caption = figure.subplots(), "The BatchNorm scales. No region is free."
        histogram.hist(values, 40)
    else:
        shares = {name: 100 * old.mean() for name, old in regions.items()}
        figure = canvas(9, max(3.6, 0.8 + 0.17 * len(shares)))
        histogram, bars = figure.subplots(1, 2)
        parts, colours = [values[is_old], values[~is_old]], [OLD_COLOUR, NEW_COLOUR]
        histogram.hist(parts, 40, stacked=True, color=colours, label=["old", "free"])
        histogram.legend()
        names = sorted(shares, reverse=True)
        bars.barh(names, [shares[name] for name in names], color=OLD_COLOUR)
        bars.set(xlabel="Old channels (%)", xlim=(0, 100))
        bars.tick_params("y", labelsize=8)
        caption = (
            "The BatchNorm scales, and each layer's old share. A residual stream is one layer."
        )
    histogram.set(xlabel="|γ|", ylabel="Channels")
    tick_whole_numbers(histogram.yaxis)
    return Picture.of(figure, "gammas", caption)


def _masks(inspection: Inspection, masks: dict[int, dict[str, np.ndarray]]) -> Picture:
    tasks = list(masks)
    levels = sorted(masks[tasks[0]])
    mapped, mapped_tasks = levels[:2][-1], tasks[-_MOST_MAPS:]  # the paper shows the second level
    figure = canvas(9, 4.4)
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    maps = top.subplots(1, len(mapped_tasks), squeeze=False)[0]
    for axes, task in zip(maps, mapped_tasks, strict=True):
        image = axes.imshow(masks[task][mapped].mean(-1), vmin=0, vmax=1)
        axes.set(title=f"task {task}", xticks=[], yticks=[])
    maps[0].set_ylabel(f"{mapped}, by place")
    top.colorbar(image, ax=maps, label="Mask: 1 is open")
    strips = bottom.subplots(1, len(levels), squeeze=False, sharey=True)[0]
    for axes, level in zip(strips, levels, strict=True):
        by_channel = np.array([masks[task][level].mean((0, 1)) for task in tasks])
        axes.imshow(by_channel, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.set(title=f"{level}: mean {by_channel.mean():.2f}", xlabel="Live channel")
        tick_whole_numbers(axes.xaxis)
    step = 1 + len(tasks) // (_MOST_MAPS + 1)
    strips[0].set(ylabel="Task", yticks=range(0, len(tasks), step), yticklabels=tasks[::step])
    caption = f"SLM's masks, averaged over each task's {inspection.images_are} (figure 12)."
    return Picture.of(figure, "masks", caption)
