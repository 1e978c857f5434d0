"""GBF, gated branch fusion (section 3.2.2)."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import BatchNorm, Conv, ConvNorm, Mode

_FUSED_LEVELS = 3


class AuxiliaryLevels(NamedTuple):
    """What the auxiliary branch offers to the fusion."""

    projected: Sequence[jax.Array]  # each level, at the size and width of the last map
    weight: jax.Array  # a


def pooled_levels(levels: Sequence[FeatureMap]) -> list[FeatureMap]:
    """Up to three levels before the last, each averaged down to the last one's size."""
    height, width = levels[-1].values.shape[1:3]
    return [
        FeatureMap(_shrink(_shrink(level.values, 1, height), 2, width), level.space)
        for level in levels[-1 - _FUSED_LEVELS : -1]
    ]


def _shrink(x: jax.Array, axis: int, size: int) -> jax.Array:
    length = x.shape[axis]
    if length % size == 0:
        return x.reshape(*x.shape[:axis], size, length // size, *x.shape[axis + 1 :]).mean(axis + 1)
    windows = jnp.array_split(x, size, axis)
    return jnp.concatenate([window.mean(axis, keepdims=True) for window in windows], axis)


class GatedFusion(nn.Module):
    """fused = y + G * y + (1 - G) * sum_i tanh(gate_i(x_i)) * x_i, then a residual 1x1 block.

    x_i = conv(concat((1 - a) * main_i, a * aux_i)) is computed as the sum of its two halves. The
    auxiliary half lives with the auxiliary branch, so the inference network does not hold it.
    Both BatchNorms start at γ = 0, which makes the first output 1.5 y.
    """

    @nn.compact
    def __call__(
        self, levels: Sequence[FeatureMap], mode: Mode, auxiliary: AuxiliaryLevels | None
    ) -> FeatureMap:
        y, space = levels[-1]
        assert space is not None
        features = y.shape[-1]
        gathered = jnp.zeros_like(y)
        for index, level in enumerate(pooled_levels(levels)):
            x = Conv(features, space, name=f"project{index + 1}")(level).values
            if auxiliary is not None:
                x = (1 - auxiliary.weight) * x + auxiliary.weight * auxiliary.projected[index]
            x = BatchNorm(0.0, name=f"norm{index + 1}")(FeatureMap(x, space), mode)
            # The gate starts open: with γ and the gate both at zero, neither gets a gradient.
            gate = Conv(1, None, from_zero=True, bias=1.0, name=f"gate{index + 1}")
            gathered += jnp.tanh(gate(FeatureMap(x, space)).values) * x
        own = nn.sigmoid(Conv(1, None, from_zero=True, bias=0.0, name="gate")(levels[-1]).values)
        fused = y + own * y + (1 - own) * gathered
        last = ConvNorm(features, space, first_gamma=0.0, name="last")
        return FeatureMap(nn.relu(fused + last(FeatureMap(fused, space), mode)), space)
