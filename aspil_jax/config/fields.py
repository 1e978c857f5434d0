"""Every config field, with its default and the values it accepts. docs/config.md explains them.

A workdir that lacks a field takes its default, so a new field's default must keep the behaviour
that runs had without it.
"""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Field:
    default: Any
    expected: str  # completes "must be ..."
    accepts: Callable[[Any], bool]


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _whole(default: int, least: int) -> Field:
    expected = f"a whole number from {least} to 2**31 - 1"
    return Field(default, expected, lambda value: _is_whole(value) and least <= value < 2**31)


def _number(default: float, bounds: str, within: Callable[[float], bool]) -> Field:
    def accepts(value: Any) -> bool:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and within(value)

    return Field(default, f"a number {bounds}", accepts)


def _positive(default: float) -> Field:
    return _number(default, "above 0", lambda value: value > 0)


def _not_negative(default: float) -> Field:
    return _number(default, "of 0 or more", lambda value: value >= 0)


def _share(default: float) -> Field:
    return _number(default, "above 0 and below 1", lambda value: 0 < value < 1)


def _share_or_zero(default: float) -> Field:
    return _number(default, "of 0 or more and below 1", lambda value: 0 <= value < 1)


def _switch(default: bool) -> Field:
    return Field(default, "true or false", lambda value: isinstance(value, bool))


def _text(default: str) -> Field:
    return Field(default, "some text", lambda value: isinstance(value, str) and bool(value))


def _one_of(*choices: str) -> Field:
    return Field(choices[0], f"one of {', '.join(choices)}", lambda value: value in choices)


def _are_task_sizes(value: Any) -> bool:
    return isinstance(value, tuple) and all(_is_whole(n) and n > 0 for n in value)


def _is_class_order(value: Any) -> bool:
    return isinstance(value, tuple) and (
        all(isinstance(name, str) for name in value) or all(_is_whole(n) and n >= 0 for n in value)
    )


def field_like(default: bool | int | float | str) -> Field:
    """A field that takes any value of its default's kind."""
    if isinstance(default, bool):
        return _switch(default)
    if isinstance(default, str):
        return _text(default)
    if isinstance(default, int):
        return _whole(default, 0)
    return _number(default, "that is finite", lambda _: True)


SHARED_SECTIONS = ("method", "seed", "data", "memory", "model", "train")  # others are one method's
_WITH_ANY_HEAD = (
    *("finetune", "replay", "icarl", "joint", "lwf", "ewc", "agem", "er", "e2e", "adjusted_kd"),
)
_WITH_ONE_HEAD = ("bic", "lucir", "scr", "split_and_bridge", "wa")
_WITHOUT_MEMORY = ("finetune", "joint", "lwf", "ewc")

FIELDS: dict[str, Field] = {
    "method": _text("aspil"),
    "seed": _whole(0, 0),
    "data.name": _text("cifar100"),
    "data.dir": _text("~/tensorflow_datasets"),
    "data.order_seed": _whole(1993, 0),
    "data.class_order": Field((), "class names, or class numbers from 0", _is_class_order),
    "data.task_sizes": Field((10,) * 10, "class counts such as (10, 10, 5)", _are_task_sizes),
    "data.train_per_class": _whole(0, 0),
    "data.validation_per_class": _whole(0, 0),
    "data.image_size": _whole(32, 8),
    "data.validation_share": _share_or_zero(0.2),
    "data.kept_validation": _whole(20, 0),
    "data.augment": _text("basic"),
    "data.stream": _switch(False),
    "memory.size": _whole(2000, 0),
    "model.backbone": _text("resnet18"),
    "model.width": _whole(64, 8),
    "model.stem": _text("plain"),
    "model.pretrained": Field("", "a name or a path", lambda value: isinstance(value, str)),
    "model.slm": _switch(True),
    "model.slm_context": _switch(True),
    "model.slm_start": _one_of("saturated", "responsive"),
    "model.gbf": _switch(True),
    "model.gbf_start": _one_of("shut", "open"),
    "train.recipe": Field("", "a name", lambda value: isinstance(value, str)),
    "train.recipe_revision": _whole(0, 0),
    "train.batch_size": _whole(128, 2),
    "train.epochs": _whole(200, 1),
    "train.epoch_scale": _positive(1.0),
    "train.optimiser": _one_of("sgd", "muon"),
    "train.momentum": _share_or_zero(0.9),
    "train.weight_decay": _not_negative(5e-4),
    "train.schedule": _one_of("steps", "cosine"),
    "train.warmup_share": _share_or_zero(0.0),
    "train.mixup": _not_negative(0.0),
    "train.label_smoothing": _share_or_zero(0.0),
    # A longer average would take in the free channels before they have faded.
    "train.averaged_share": _number(0.0, "from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "train.diagnose": _switch(False),
    "train.precision": _one_of("auto", "float32", "bfloat16"),
    "train.steps_per_dispatch": _whole(0, 0),
    "train.snapshot_seconds": _not_negative(120.0),
    "aspil.rate": _positive(2.0),
    "aspil.momentum": _number(
        -1.0, "of 0 or more and below 1, or -1 for train.momentum", lambda m: 0 <= m < 1 or m == -1
    ),
    "aspil.decay_vectors": _switch(True),
    "aspil.head": _text("l2"),
    "aspil.split_share": _share(0.5),
    "aspil.isolation_share": _share(0.5),
    "aspil.head_epochs": _whole(100, 0),
    "aspil.kd_weight": _not_negative(1.0),
    "aspil.ce_weight": _positive(0.24),
    "aspil.margin_weight": _not_negative(0.36),
    "aspil.l1_weight": _not_negative(1e-4),
    "aspil.temperature": _positive(2.0),
    "aspil.logit_adjustment": _switch(False),
    "aspil.kd_in_isolation": _switch(False),
    "aspil.isolation": _switch(True),
    "aspil.old_ratio": _share(0.5),
    "aspil.last_old_ratio": _share_or_zero(0.0),
    "aspil.old_ratio_tasks": _whole(0, 0),
    "aspil.ranking": _one_of("gamma", "use"),
    "aspil.fade": _switch(True),
    "aspil.revived_gamma": _positive(0.3),
    "aspil.revived_gamma_relative": _switch(True),
    "aspil.revived_gamma_floor": _not_negative(0.0),
    "aspil.fusion": _one_of("linear", "sine", "cosine", "quadratic", "none"),
    "aspil.probe_isolation": _switch(False),
    **{f"{baseline}.rate": _positive(0.1) for baseline in _WITH_ANY_HEAD + _WITH_ONE_HEAD},
    **{f"{baseline}.head": _text("linear") for baseline in _WITH_ANY_HEAD},
    "adjusted_kd.kd_weight": _positive(1.0),
    "lwf.kd_weight": _positive(1.0),
    "ewc.weight": _positive(40.0),
    "e2e.balanced_share": _share(0.2),
    "lucir.feature_weight": _positive(5.0),
    "scr.temperature": _positive(0.07),
}

_ONLY_HOW_IT_RUNS = (
    "data.dir",
    "data.stream",
    "train.recipe",
    "train.recipe_revision",
    "train.diagnose",
    "train.steps_per_dispatch",
    "train.snapshot_seconds",
)
# At their defaults these stay out of a stopped `learn`'s fingerprint, so that it still matches.
ADDED_FIELDS = (
    *("data.class_order", "model.slm_start", "model.gbf_start", "train.optimiser"),
    *("train.schedule", "train.warmup_share", "train.mixup", "train.label_smoothing"),
    *("train.averaged_share", "aspil.momentum", "aspil.decay_vectors", "aspil.ranking"),
    *("aspil.revived_gamma_floor", "aspil.fusion", "aspil.probe_isolation"),
)


def affects_results(name: str, method: str) -> bool:
    section = name.partition(".")[0]
    if section not in SHARED_SECTIONS:
        return section == method
    if name.startswith(("model.slm", "model.gbf")):
        return method == "aspil"
    if name == "memory.size":
        return method not in _WITHOUT_MEMORY
    return name not in _ONLY_HOW_IT_RUNS
