"""GBF, gated branch fusion (section 3.2.2)."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import BatchNorm, Conv, ConvNorm, Mode

# A Flax collection: for each image, the norms of the other levels' gated sum and of the fused map.
FUSION_NORMS = "fusion_norms"

_FUSED_LEVELS = 3
_FIRST_GAMMA = 0.5  # of the paths that bring in the other levels; they take no L1 penalty
_GATE_ORIGIN = 1.0  # a gate's value before tanh at zero weights, so weight decay pulls it open
# No channel of y is negative, so with a factor of 1 on G's kernel a few steps would saturate it.
_SELECTOR_UNIT = 1 / 16


class AuxiliaryLevels(NamedTuple):
    """The auxiliary branch's inputs to the fusion."""

    projected: Sequence[jax.Array]  # each level, at the size and width of the last map
    weight: jax.Array  # the paper's fusion weight a


def pooled_levels(levels: Sequence[FeatureMap]) -> list[FeatureMap]:
    """Returns up to three levels before the last, each average-pooled to the last one's size."""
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
    """Computes fused = y + G * y + (1 - G) * sum_i tanh(gate_i(x_i)) * x_i.

    x_i = conv(concat((1 - a) * main_i, a * aux_i)) is computed as the sum of its two halves. The
    auxiliary half lives with the auxiliary branch, so the inference network does not hold it.
    A residual 1x1 block follows, which starts as the identity.
    """

    @nn.compact
    def __call__(
        self, levels: Sequence[FeatureMap], mode: Mode, auxiliary: AuxiliaryLevels | None
    ) -> FeatureMap:
        y, space = levels[-1]
        features = y.shape[-1]
        gathered = jnp.zeros_like(y)
        for index, level in enumerate(pooled_levels(levels)):
            x = Conv(features, space, name=f"project{index + 1}")(level).values
            if auxiliary is not None:
                x = (1 - auxiliary.weight) * x + auxiliary.weight * auxiliary.projected[index]
            norm = BatchNorm(_FIRST_GAMMA, ranked=False, name=f"norm{index + 1}")
            x = norm(FeatureMap(x, space), mode)
            gate = Conv(1, None, from_zero=True, bias=0.0, name=f"gate{index + 1}")
            gathered += jnp.tanh(_GATE_ORIGIN + gate(FeatureMap(x, space)).values) * x
        selector = Conv(1, None, from_zero=True, bias=0.0, name="gate")
        selected = nn.sigmoid(selector(FeatureMap(_SELECTOR_UNIT * y, space)).values)
        admitted = (1 - selected) * gathered
        fused = y + selected * y + admitted
        maps = jnp.stack([admitted, fused], 1).astype(jnp.float32)
        self.sow(FUSION_NORMS, "norms", jnp.sqrt(jnp.square(maps).sum((2, 3, 4))))
        last = ConvNorm(features, space, first_gamma=0.0, ranked=False, name="last")
        return FeatureMap(nn.relu(fused + last(FeatureMap(fused, space), mode)), space)
