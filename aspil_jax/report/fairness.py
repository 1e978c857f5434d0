"""Says where runs were not given the same conditions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from aspil_jax.report.runs import Group, Run, are_different
from aspil_jax.report.tables import Spread

_CONDITIONS = {
    "data": (
        "data.name",
        "data.task_sizes",
        "data.train_per_class",
        "data.validation_per_class",
        "data.image_size",
        "data.fit",
    ),
    "memory": ("memory.size", "memory.per_class"),
    "augmentation": ("data.augment", "data.flip", "train.mixup", "model.average_flips"),
    "backbone": (
        "model.backbone",
        "model.width",
        "model.stem",
        "model.pretrained",
        "model.encoder",
    ),
    "training budget": ("train.epochs", "train.epoch_scale", "train.batch_size"),
    "training recipe": (
        "train.optimiser",
        "train.weight_decay",
        "train.schedule",
        "train.warmup_share",
        "train.label_smoothing",
        "train.averaged_share",
    ),
}
_CLASSES_SHOWN = 3
_NOISE_IN_A_FIRST_TASK = 4.0  # points of accuracy
_LIKE_SIZE = 1.25  # the largest network's parameters, over the smallest's
_VARIED_IN_A_COMPARISON = {"method", "data.task_sizes"}


def warnings_about(groups: Sequence[Group], intended: Collection[str] = ()) -> list[str]:
    """Returns a warning for each unfinished group, and each condition in which the groups differ.

    `intended` names the fields whose effect the runs are meant to show, which get no warning.
    """
    warnings = []
    for group in groups:
        done, planned = len(group.classes), len(group.first.settings["data.task_sizes"])
        if done < planned:
            warnings.append(f"{group.name} has finished only {done} of its {planned} tasks.")
    for condition, subject, values in _conditions(groups):
        holders: dict[str, list[str]] = {}
        for name, value in values.items():
            holders.setdefault(repr(value), []).append(name)
        if len(holders) > 1 and subject not in intended:
            cases = "; ".join(f"{value} in {', '.join(names)}" for value, names in holders.items())
            warnings.append(f"The runs differ in {condition}: {subject} is {cases}.")
    if set(intended) - _VARIED_IN_A_COMPARISON:
        return warnings
    return warnings + _unequal_sizes(groups) + _unequal_starts(groups)


def _unequal_sizes(groups: Sequence[Group]) -> list[str]:
    """Some methods grow, so equal backbones need not end as equal networks."""
    sizes = {group.first.results["parameters"][-1]: group.name for group in groups}
    if max(sizes) <= _LIKE_SIZE * min(sizes):
        return []
    cases = " and ".join(f"{size:,} in {sizes[size]}" for size in (max(sizes), min(sizes)))
    return [f"The runs differ in size: the last network's parameters are {cases}."]


def _unequal_starts(groups: Sequence[Group]) -> list[str]:
    """Most methods act only from the second task on, so a gap in the first has another cause."""
    starts = {}
    for group in groups:
        first = Spread.of(group.values(lambda results: results["accuracy"][0]))
        if first and group.classes[0] == groups[0].classes[0]:
            starts[first.mean] = group.name
    if not starts or max(starts) - min(starts) <= _NOISE_IN_A_FIRST_TASK:
        return []
    cases = " and ".join(f"{value:.1f} in {starts[value]}" for value in (max(starts), min(starts)))
    return [
        f"The runs already differ after the first task: {cases}. Check that their heads and rates "
        "are alike, or later gaps may not be the methods'."
    ]


def _value_used(run: Run, method_field: str, shared_field: str) -> Any:
    of_method = run.settings.get(f"{run.settings['method']}.{method_field}")
    return run.settings[shared_field] if of_method is None else of_method


def _conditions(groups: Sequence[Group]) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yields each condition, the thing that shows it, and that thing's value by group name."""
    runs = {group.name: group.first for group in groups}
    for condition, fields in _CONDITIONS.items():
        for field in fields:
            read = {
                name: run.settings[field] for name, run in runs.items() if field in run.settings
            }
            yield condition, field, read
    momenta = {name: _value_used(run, "momentum", "train.momentum") for name, run in runs.items()}
    yield "training recipe", "the momentum", momenta
    if len({run.settings["train.weight_decay"] for run in runs.values()}) == 1:  # else it is named
        decays = {
            n: _value_used(run, "later_decay", "train.weight_decay") for n, run in runs.items()
        }
        yield "training recipe", "the weight decay after the first task", decays
    checksums = {name: f"{run.images.crc:08x}" for name, run in runs.items() if run.images}
    have_same_tasks = len({repr(run.settings["data.task_sizes"]) for run in runs.values()}) == 1
    if have_same_tasks and are_different(run.images for run in runs.values()):
        yield "data", "the images' checksum", checksums  # it covers the tasks' classes alone
    orders = {name: run.results["class_names"] for name, run in runs.items()}
    places = enumerate(zip(*orders.values(), strict=False))
    if (first := next((place for place, names in places if len(set(names)) > 1), None)) is not None:
        shown = {name: order[first : first + _CLASSES_SHOWN] for name, order in orders.items()}
        yield "class order", f"the order from class {first + 1}", shown
    devices = {name: run.results["environment"]["devices"] for name, run in runs.items()}
    yield "hardware, so their times do not compare", "the device list", devices
