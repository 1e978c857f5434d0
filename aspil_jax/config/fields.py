"""The config fields that all methods share, and the table to which each method adds its own.

docs/config.md explains the fields. A workdir that lacks a field takes its default, so a new
field's default must keep the behaviour that runs had without it. A stopped `learn`'s fingerprint
depends on the order of the fields, so existing ones keep theirs.
"""

import dataclasses
import sys
from collections.abc import Collection, Mapping
from typing import Any

from aspil_jax.config.field_kinds import (
    MOST_EPOCHS,
    Field,
    added,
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
OPTIMISERS = ("sgd", "muon", "adamw")

FIELDS: dict[str, Field] = {
    "method": text("aspil"),
    "seed": whole(0, 0),
    "data.name": text("cifar100"),
    "data.dir": text("~/tensorflow_datasets"),
    "data.mirror": added(Field("", "an address that starts with http:// or https://", _is_address)),
    "data.order_seed": whole(1993, 0),
    "data.class_order": added(Field((), "class names, or class numbers from 0", _is_class_order)),
    "data.task_sizes": Field((10,) * 10, "class counts such as (10, 10, 5)", _are_task_sizes),
    "data.train_per_class": whole(0, 0),
    "data.validation_per_class": whole(0, 0),
    "data.image_size": whole(32, 8, 4096),
    "data.validation_share": share_or_zero(0.2),
    "data.kept_validation": whole(20, 0),
    "data.augment": text("basic"),
    "data.flip": added(switch(True)),
    "data.fit": added(one_of("crop", "pad", "stretch")),
    "data.bit_depth": added(Field(0, "0, or a whole number from 8 to 16", _is_bit_depth)),
    "data.layout": added(one_of("auto", "plain", "format1")),
    "data.stream": switch(False),
    "memory.size": whole(2000, 0),
    "model.backbone": text("resnet18"),
    "model.width": whole(64, 8, 16_384),
    "model.stem": text("plain"),
    "model.pretrained": Field("", "a name or a path", lambda value: isinstance(value, str)),
    "model.encoder": added(Field("", "a name or a path", lambda value: isinstance(value, str))),
    "model.slm": switch(True),
    "model.slm_context": switch(True),
    "model.slm_start": added(one_of("saturated", "responsive")),
    "model.gbf": switch(True),
    "model.gbf_start": added(one_of("shut", "open")),
    "model.average_flips": added(switch(False)),
    "train.recipe": Field("", "a name", lambda value: isinstance(value, str)),
    "train.recipe_revision": whole(0, 0),
    "train.batch_size": whole(128, 2, 65_536),
    "train.epochs": whole(200, 1, MOST_EPOCHS),
    "train.epoch_scale": positive(1.0, 10_000),
    "train.optimiser": added(one_of(*OPTIMISERS)),
    "train.momentum": share_or_zero(0.9),
    "train.weight_decay": not_negative(5e-4),
    "train.schedule": added(one_of("steps", "cosine")),
    "train.warmup_share": added(share_or_zero(0.0)),
    "train.mixup": added(not_negative(0.0)),
    "train.label_smoothing": added(share_or_zero(0.0)),
    # A longer average would take in the free channels before they have faded.
    "train.averaged_share": added(number(0.0, "from 0 to 0.5", lambda value: 0 <= value <= 0.5)),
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
    "train.recipe",
    "train.recipe_revision",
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
    is_added: bool = False  # since the first release, so a plugin may already have its name
    is_plugin: bool = False


_METHOD_SECTIONS: dict[str, MethodSection] = {}
_UNLOADED_PLUGIN = MethodSection({}, is_plugin=True)
REPLACED_FIELDS: set[str] = set()  # of a method whose name a plugin took; a config may hold them


def add_method_section(method: str, section: MethodSection) -> None:
    """Adds each of the section's fields to every later config, as `method.field`."""
    for name in _section_of(method).fields:
        REPLACED_FIELDS.add(f"{method}.{name}")
        FIELDS.pop(f"{method}.{name}", None)
    _METHOD_SECTIONS[method] = section
    FIELDS.update({f"{method}.{name}": field for name, field in section.fields.items()})


def may_belong_to_a_plugin(name: str) -> bool:
    prefix = name.partition(".")[0]
    section = _section_of(prefix)
    return prefix not in SHARED_SECTIONS and (section.is_plugin or section.is_added)


def is_a_plugins_namesake(method: str, stored_fields: Collection[str]) -> bool:
    """Returns whether a stored method that is now built in was a plugin of the same name.

    Its config then lacks the first field that is the built-in method's alone.
    """
    section = _section_of(method)
    own = [name for name in section.fields if name not in ("rate", "head")]
    return section.is_added and bool(own) and own[0] not in stored_fields


def needs_encoder(method: str) -> bool:
    return _section_of(method).needs_encoder


def affects_results(name: str, method: str) -> bool:
    """Returns whether the field `name` can change what a run of `method` learns."""
    section = name.partition(".")[0]
    if section not in SHARED_SECTIONS:
        own = _section_of(method)
        borrows = own.is_plugin and own is not _UNLOADED_PLUGIN and "rate" not in own.fields
        return section == method or (section == "replay" and borrows)  # see `one_stage`
    if name.startswith(("model.slm", "model.gbf")):
        return _section_of(method).reads_slm_and_gbf
    if name == "memory.size":
        return _section_of(method).reads_memory_size
    return name not in _NO_EFFECT_ON_RESULTS


def _section_of(method: str) -> MethodSection:
    return _METHOD_SECTIONS.get(method, _UNLOADED_PLUGIN)
