"""Convolution and BatchNorm layers that declare their channel spaces."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Declaration, FeatureMap
from aspil_jax.models.kernels.convolution import convolve

NORM_STATISTICS = "norm_statistics"  # a Flax collection

_STATISTICS_MOMENTUM = 0.9
_EPSILON = 1e-5


@dataclasses.dataclass(frozen=True)
class Mode:
    """The settings of one forward pass: which statistics BatchNorm uses, and its output type."""

    train: bool = False  # use the batch's statistics, not the running ones
    axis_name: str | None = None  # the device axis that shares the batch
    frozen: Mapping[str, jax.Array] | None = None  # by space: True to use running statistics
    precision: str = "float32"  # variables, statistics, masks and logits are float32 regardless
    fixed: frozenset[tuple[str, ...]] = frozenset()  # paths of modules that run as in inference

    def of(self, module: nn.Module) -> "Mode":
        """Returns the mode in which `module` runs."""
        path = module.path
        is_fixed = any(path[:length] in self.fixed for length in range(1, len(path) + 1))
        return dataclasses.replace(self, train=False) if is_fixed else self


def fixing_stock_statistics(mode: Mode) -> contextlib.AbstractContextManager[None]:
    """Returns a context in which each stock BatchNorm that `mode` fixes runs as in inference."""

    def call(method: Callable[..., Any], args: tuple, kwargs: dict, context: Any) -> Any:
        norm = context.module
        is_call = isinstance(norm, nn.BatchNorm) and context.method_name == "__call__"
        if not is_call or mode.of(norm).train:
            return method(*args, **kwargs)
        # Flax refuses the flag as both a field and an argument, and its modules are frozen.
        object.__setattr__(norm, "use_running_average", None)
        return method(*args[:1], **kwargs | {"use_running_average": True})

    return nn.intercept_methods(call) if mode.train and mode.fixed else contextlib.nullcontext()


class NormStatistics(NamedTuple):
    """A BatchNorm's running statistics, and those of its input over the global batch."""

    mean: jax.Array
    variance: jax.Array
    batch_mean: jax.Array
    batch_variance: jax.Array


class Conv(nn.Module):
    """A convolution that declares its channel spaces, and computes in the type of its input."""

    features: int
    space: str | None
    size: int = 1
    stride: int = 1
    from_zero: bool = False  # else the kernel starts from He's fan-out rule
    bias: float | None = None  # the bias's initial value; None for no bias
    fades: bool = False  # set where no BatchNorm follows to silence a free channel

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        shape = (self.size, self.size, x.values.shape[-1], self.features)
        if self.has_variable("params", "kernel"):  # `regions.compact` may have narrowed it
            shape = (*shape[:-1], self.get_variable("params", "kernel").shape[-1])
        deviation = 0.0 if self.from_zero else math.sqrt(2 / (self.size**2 * self.features))
        kernel = Declaration(shape, self.space, x.space, fades=self.fades, deviation=deviation)
        y = convolve(x.values, self.param("kernel", kernel).astype(x.values.dtype), self.stride)
        if self.bias is not None:
            bias = Declaration(shape[-1:], self.space, fades=self.fades, mean=self.bias)
            y += self.param("bias", bias).astype(y.dtype)
        return FeatureMap(y, self.space)


class BatchNorm(nn.Module):
    """BatchNorm (equation 1), synchronised over devices. Each channel's statistics can freeze."""

    first_gamma: float = 1.0
    ranked: bool = True

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> jax.Array:
        per_channel = functools.partial(Declaration, x.values.shape[-1:], x.space)
        start = per_channel(is_gamma=True, ranked=self.ranked, fades=True, mean=self.first_gamma)
        gamma = self.param("gamma", start)
        beta = self.param("beta", per_channel(fades=True))
        running = [
            self.variable("batch_stats", "mean", per_channel()),
            self.variable("batch_stats", "variance", per_channel(mean=1.0)),
        ]
        values = x.values.astype(jnp.float32)
        used = [variable.value for variable in running]
        if self.is_mutable_collection(NORM_STATISTICS) and not self.is_initializing():
            both = NormStatistics(used[0], used[1], *_batch_statistics(values, mode.axis_name))
            self.sow(NORM_STATISTICS, "statistics", both)
        if mode.of(self).train:
            frozen = mode.frozen[x.space] if mode.frozen and x.space else False
            for index, current in enumerate(_batch_statistics(values, mode.axis_name)):
                kept = used[index]
                moved = kept + (1 - _STATISTICS_MOMENTUM) * (current - kept)
                running[index].value = jnp.where(frozen, kept, moved)
                used[index] = jnp.where(frozen, kept, current)
        mean, variance = used
        scale = gamma * jax.lax.rsqrt(variance + _EPSILON)
        # Centring first would cost the gradient another pass over the map.
        return (values * scale + (beta - mean * scale)).astype(mode.precision)


def _batch_statistics(x: jax.Array, axis_name: str | None) -> tuple[jax.Array, jax.Array]:
    moments = jnp.stack([x.mean((0, 1, 2)), jnp.square(x).mean((0, 1, 2))])
    if axis_name is not None:
        moments = jax.lax.pmean(moments, axis_name)
    return moments[0], jnp.maximum(moments[1] - jnp.square(moments[0]), 0.0)


class LayerNorm(nn.Module):
    """LayerNorm, for channels that belong to no channel space."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", Declaration(x.shape[-1:], mean=1.0))
        bias = self.param("bias", Declaration(x.shape[-1:]))
        return jax.nn.standardize(x, epsilon=_EPSILON) * scale + bias


class ConvNorm(nn.Module):
    """A convolution and its BatchNorm."""

    features: int
    space: str | None
    size: int = 1
    stride: int = 1
    first_gamma: float = 1.0
    ranked: bool = dataclasses.field(default=True, kw_only=True)

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> jax.Array:
        y = Conv(self.features, self.space, self.size, self.stride, name="conv")(x)
        return BatchNorm(self.first_gamma, self.ranked, name="norm")(y, mode)
