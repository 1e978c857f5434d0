"""The config fields that all methods share, and the table to which each method adds its own.

docs/config.md explains the fields. The defaults are our most accurate recipe.
"""

import dataclasses
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from aspil_jax.config.field_kinds import (
    MOST_EPOCHS,
    Field,
    is_whole,
    not_negative,
    number,
    one_of,
    positive,
    share_or_zero,
    switch,
    text,
    whole,
)


def _are_task_sizes(value: Any) -> bool:
    return isinstance(value, tuple) and all(is_whole(n) and n > 0 for n in value)


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and (not value or value.startswith(("http://", "https://")))


def _is_bit_depth(value: Any) -> bool:
    return is_whole(value) and (value == 0 or 8 <= value <= 16)


def _is_class_order(value: Any) -> bool:
    return isinstance(value, tuple) and (
        all(isinstance(name, str) for name in value) or all(is_whole(n) and n >= 0 for n in value)
    )


SHARED_SECTIONS = ("method", "seed", "data", "memory", "model", "train")
OPTIMISERS = ("muon", "sgd", "adamw")

SHARED_FIELDS: dict[str, Field] = {
    "method": text("aspil"),
    "seed": whole(0, 0),
    "data.name": text("cifar100"),
    "data.dir": text("~/tensorflow_datasets"),
    "data.mirror": Field("", "an address that starts with http:// or https://", _is_address),
    "data.order_seed": whole(1993, 0),
    "data.class_order": Field((), "class names, or class numbers from 0", _is_class_order),
    "data.task_sizes": Field((10,) * 10, "class counts such as (10, 10, 5)", _are_task_sizes),
    "data.train_per_class": whole(0, 0),
    "data.validation_per_class": whole(0, 0),
    "data.image_size": whole(32, 8, 4096),
    "data.validation_share": share_or_zero(0.2),
    "data.kept_validation": whole(20, 0),
    "data.augment": text("autoaugment"),
    "data.flip": switch(True),
    "data.fit": one_of("crop", "pad", "stretch"),
    "data.bit_depth": Field(0, "0, or a whole number from 8 to 16", _is_bit_depth),
    "data.layout": one_of("auto", "plain", "format1"),
    "data.path_column": Field("", "a heading", lambda value: isinstance(value, str)),
    "data.label_column": Field("", "a heading", lambda value: isinstance(value, str)),
    "data.stream": switch(False),
    "memory.size": whole(2000, 0),
    "memory.per_class": whole(0, 0),
    "model.backbone": text("resnet18"),
    "model.width": whole(64, 8, 16_384),
    "model.stem": text("plain"),
    "model.pretrained": Field("", "a name or a path", lambda value: isinstance(value, str)),
    "model.encoder": Field("", "a name or a path", lambda value: isinstance(value, str)),
    "model.slm": switch(True),
    "model.slm_context": switch(True),
    "model.gbf": switch(True),
    "model.average_flips": switch(False),
    "train.batch_size": whole(128, 2, 65_536),
    "train.epochs": whole(200, 1, MOST_EPOCHS),
    "train.epoch_scale": positive(1.0, 10_000),
    "train.optimiser": one_of(*OPTIMISERS),
    "train.momentum": share_or_zero(0.9),
    "train.weight_decay": not_negative(5e-4),
    "train.schedule": one_of("cosine", "steps"),
    "train.warmup_share": share_or_zero(0.05),
    "train.mixup": not_negative(0.0),
    "train.label_smoothing": share_or_zero(0.1),
    # A longer average would take in the free channels before they have faded.
    "train.averaged_share": number(0.25, "from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "train.diagnose": switch(False),
    "train.precision": one_of("auto", "float32", "bfloat16"),
    "train.steps_per_dispatch": whole(0, 0, 10_000),
    "train.snapshot_seconds": not_negative(120.0, sys.float_info.max),
}

DATA_LOCATION = ("data.dir", "data.mirror")
_NO_EFFECT_ON_RESULTS = (
    *DATA_LOCATION,
    "data.layout",
    "data.stream",
    "train.diagnose",
    "train.steps_per_dispatch",
    "train.snapshot_seconds",
)


@dataclasses.dataclass(frozen=True)
class MethodSection:
    """A method's own fields, and which of the shared ones it reads."""

    fields: Mapping[str, Field]
    reads_memory_size: bool = True
    reads_slm_and_gbf: bool = False
    needs_encoder: bool = False
    is_plugin: bool = False


METHOD_SECTIONS: dict[str, MethodSection] = {}  # `methods.register` fills it
_UNLOADED_PLUGIN = MethodSection({}, is_plugin=True)


def all_fields() -> dict[str, Field]:
    """Returns the shared fields, and each method's own as `method.field`."""
    return SHARED_FIELDS | {
        f"{method}.{name}": field
        for method, section in _sections().items()
        for name, field in section.fields.items()
    }


def may_belong_to_a_plugin(name: str) -> bool:
    section = name.partition(".")[0]
    return section not in SHARED_SECTIONS and _section_of(section).is_plugin


def needs_encoder(method: str) -> bool:
    return _section_of(method).needs_encoder


def affects_results(name: str, method: str) -> bool:
    """Returns whether the field `name` can change what a run of `method` learns."""
    section = name.partition(".")[0]
    if section not in SHARED_SECTIONS:
        of_method = _section_of(method)
        borrows = (
            of_method.is_plugin
            and of_method is not _UNLOADED_PLUGIN
            and "rate" not in of_method.fields
        )
        return section == method or (section == "replay" and borrows)  # see `one_stage`
    if name.startswith(("model.slm", "model.gbf")):
        return _section_of(method).reads_slm_and_gbf
    if section == "memory":
        return _section_of(method).reads_memory_size
    return affects_some_method(name)


def affects_some_method(name: str) -> bool:
    return name not in _NO_EFFECT_ON_RESULTS


def _section_of(method: str) -> MethodSection:
    return _sections().get(method, _UNLOADED_PLUGIN)


def _sections() -> dict[str, MethodSection]:
    # The built-in methods register on import, and would otherwise pass for unloaded plugins.
    importlib.import_module("aspil_jax.methods")
    return METHOD_SECTIONS
