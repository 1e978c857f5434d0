"""Any Flax module as a backbone."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn

from aspil_jax.errors import InputError
from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import Mode


class PlainModule(Backbone):
    """Runs a module that maps standardised images to features, to a map, or to a list of maps."""

    module: nn.Module

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        taken = inspect.signature(self.module.__call__).parameters
        flags = {"train": mode.train, "training": mode.train, "deterministic": not mode.train}
        outputs = self.module(x.values, **{name: flags[name] for name in flags if name in taken})
        outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        if others := [values.shape[1:] for values in outputs if values.ndim not in (2, 4)]:
            raise InputError(
                f"{type(self.module).__name__} gives the shape {others[0]} for an image. A "
                "backbone must give (features,) or (height, width, channels)."
            )
        return self.masked_levels(outputs)


def _wrapped(module: nn.Module, **fields: Any) -> PlainModule:
    """Wraps a copy, as Flax would give all branches that hold one instance the same weights."""
    return PlainModule(module=module.copy(parent=None, name=module.name), **fields)


def as_backbone_class(given: Any) -> Callable[..., Backbone]:
    """Returns `given` if it takes a backbone's fields, and otherwise wraps the plain module."""
    if isinstance(given, nn.Module):
        return functools.partial(_wrapped, given)
    try:
        inspect.signature(given).bind_partial(masking=None)
    except TypeError:
        return functools.partial(_wrapped, given())
    return given
