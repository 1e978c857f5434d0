"""Adds methods, backbones, heads and data sets from outside the package: docs/extending.md."""

import sys
from collections.abc import Callable, Mapping

import flax.linen as nn
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config import plugin_digests
from aspil_jax.config.field_kinds import field_like
from aspil_jax.config.fields import SHARED_SECTIONS, MethodSection
from aspil_jax.data.class_names import class_name
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.sources import DATASETS
from aspil_jax.errors import InputError
from aspil_jax.inference.embedder import embed
from aspil_jax.methods import METHODS, register
from aspil_jax.methods.entry import MethodEntry
from aspil_jax.methods.method import Method, herding, one_stage, with_one_more_branch
from aspil_jax.models.backbones import BACKBONES
from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.backbones.plain_module import as_backbone_class
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.head import HEADS, PROJECTION, HeadKind
from aspil_jax.models.layers import ConvNorm
from aspil_jax.models.network import Architecture
from aspil_jax.models.variables import with_head
from aspil_jax.training.companion import Batch, Companion, Feed, Teacher
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.terms import CrossEntropy, Distillation, Forward, Term

__all__ = [
    "Architecture",
    "Backbone",
    "Batch",
    "Companion",
    "ConvNorm",
    "CrossEntropy",
    "Dataset",
    "Distillation",
    "FeatureMap",
    "Feed",
    "Forward",
    "LabelledImages",
    "Method",
    "Outcome",
    "Scope",
    "Stage",
    "Teacher",
    "Term",
    "add_backbone",
    "add_dataset",
    "add_head",
    "add_method",
    "embed",
    "herding",
    "one_stage",
    "with_head",
    "with_one_more_branch",
]

_BUILT_IN_NAMES = {*BACKBONES, *DATASETS, *SHARED_SECTIONS, *METHODS}
_BUILT_IN_HEADS = {*HEADS, PROJECTION}


def add_method(
    name: str,
    declare: Callable[[ConfigDict], Method],
    fields: Mapping[str, bool | int | float | str] | None = None,
) -> None:
    """Makes `name` a value of the config's `method`.

    `declare` builds the method from a config. `fields` gives the default of each of the method's
    own settings, which become the config fields `name.field`.
    """
    _claim("method", name)
    declared = {field: field_like(default) for field, default in (fields or {}).items()}
    register(name, MethodEntry(declare, MethodSection(declared, is_plugin=True)))


def add_backbone(name: str, backbone: nn.Module | Callable[..., nn.Module]) -> None:
    """Makes `name` a value of `model.backbone`.

    `backbone` is a subclass of `Backbone`, or else any Flax module that maps images to features.
    """
    _claim("model.backbone", name)
    BACKBONES[name] = as_backbone_class(backbone)


def add_head(name: str, head: Callable[..., nn.Module]) -> None:
    """Makes `name` a head that a method can have.

    `head` is a Flax module's class, whose first field is the number of classes. The module maps
    [batch, features] to [batch, classes] logits.
    """
    _claim("head", name)
    HEADS[name] = HeadKind(unit_features=False, unit_weights=False, module=head)


def add_dataset(name: str, load: Callable[[ConfigDict], Dataset]) -> None:
    """Makes `name` a value of `data.name`. `load` is given the config's `data` section."""
    _claim("data.name", name)
    DATASETS[name] = lambda data: _checked(load(data), name)


def _checked(dataset: Dataset, name: str) -> Dataset:
    shapes = {dataset.train.images.shape[1:], dataset.test.images.shape[1:]}
    for images, labels in (dataset.train, dataset.test):
        if images.dtype != np.uint8 or images.shape[3:] != (3,) or len(shapes) > 1:
            raise InputError(
                f"{name} must give uint8 images of one shape (count, height, width, 3), not "
                f"{images.dtype} of shape {images.shape}."
            )
        is_known = labels.dtype.kind in "iu" and np.isin(labels, range(len(dataset.class_names)))
        if labels.shape != images.shape[:1] or not np.all(is_known):
            raise InputError(f"{name} must label each image with a place in its class_names.")
    return dataset._replace(class_names=tuple(map(class_name, dataset.class_names)))


def _claim(field: str, name: str) -> None:
    if name in (_BUILT_IN_HEADS if field == "head" else _BUILT_IN_NAMES) or not name.isidentifier():
        raise InputError(f"{name!r} is built in, or is not a Python name. Choose another.")
    plugin_digests.remember(field, name, sys._getframe(2))
