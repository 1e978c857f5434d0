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
        with nn.intercept_methods(functools.partial(_with_fixed_statistics, mode)):
            outputs = self.module(x.values, **{n: flags[n] for n in flags if n in taken})
        outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        if others := [values.shape[1:] for values in outputs if values.ndim not in (2, 4)]:
            raise InputError(
                f"{type(self.module).__name__} gives the shape {others[0]} for an image. A "
                "backbone must give (features,) or (height, width, channels)."
            )
        return self.masked_levels(outputs)


def _with_fixed_statistics(
    mode: Mode, method: Callable[..., Any], args: tuple, kwargs: dict, context: Any
) -> Any:
    """Calls a module's method, with the running statistics if it is a frozen stock BatchNorm."""
    norm = context.module
    is_call = isinstance(norm, nn.BatchNorm) and context.method_name == "__call__"
    if not (is_call and mode.train) or mode.of(norm).train:
        return method(*args, **kwargs)
    # Flax refuses the flag as both a field and an argument, and its modules are frozen.
    object.__setattr__(norm, "use_running_average", None)
    return method(*args[:1], **kwargs | {"use_running_average": True})


def as_backbone_class(given: Any) -> Callable[..., Backbone]:
    """Returns `given` if it takes a backbone's fields, and otherwise wraps the plain module."""
    if isinstance(given, nn.Module):
        return functools.partial(PlainModule, module=given)
    try:
        inspect.signature(given).bind_partial(masking=None)
    except TypeError:
        return functools.partial(PlainModule, module=given())
    return given
