"""SLM, the self-learning mask (section 3.2.1, equations 3 to 5)."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Declaration, FeatureMap
from aspil_jax.models.layers import Conv, LayerNorm

CLOSED_SHARE = "closed_share"  # a Flax collection: by space, [batch, channels] closed shares
MASKS = "masks"  # a Flax collection: by space, the masks themselves

_SLOPE = 50.0
_BOTTLENECK_RATIO = 4
_NARROWEST_BOTTLENECK = 4  # LayerNorm over fewer channels leaves little but their signs
_GAIN = 4.0  # the mask's logit moves this much per stored unit; it undoes the sigmoid's slope


class MaskStart(NamedTuple):
    """The initial threshold Th, and the units in which F1 and Th are stored and so trained."""

    threshold: float
    threshold_origin: float = 0.0  # Th where the stored value is zero, to which weight decay pulls
    threshold_unit: float = 1.0
    f1_unit: float = 1.0

    @property
    def mask(self) -> float:
        """The mask's initial value, which is the same everywhere because F1 starts at zero."""
        return 1 / (1 + math.exp(-_SLOPE * (0.5 - self.threshold)))


MASK_STARTS = {
    "saturated": MaskStart(0.4),  # a mask of 0.993, which has almost no gradient
    # A mask of 0.73. With units of 1, the slope of 50 would let one step saturate it for good.
    "responsive": MaskStart(0.48, 0.5, _GAIN / _SLOPE, 4 * _GAIN / _SLOPE),
}


class GlobalContext(nn.Module):
    """GCNet's context block: an attention pool, a bottleneck and a broadcast add."""

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        features = x.values.shape[-1]
        scores = Conv(1, None, from_zero=True, name="attention")(x).values.astype(jnp.float32)
        pooled = (x.values * jax.nn.softmax(scores, axis=(1, 2))).sum((1, 2), keepdims=True)
        narrow = max(features // _BOTTLENECK_RATIO, _NARROWEST_BOTTLENECK)
        hidden = Conv(narrow, None, bias=0.0, name="squeeze")(FeatureMap(pooled, x.space)).values
        hidden = nn.relu(LayerNorm(name="norm")(hidden))
        expand = Conv(features, x.space, from_zero=True, bias=0.0, fades=True, name="expand")
        context = expand(FeatureMap(hidden, None)).values
        return FeatureMap(x.values + context.astype(x.values.dtype), x.space)


class SelfLearningMask(nn.Module):
    """Computes mask = sigmoid(50 * (sigmoid(F1(GC(x))) - Th)), by which to multiply F2(x)."""

    features: int
    space: str
    context: bool = True
    start: MaskStart = MASK_STARTS["saturated"]

    @nn.compact
    def __call__(self, x: FeatureMap) -> jax.Array:
        if self.context:
            x = GlobalContext(name="context")(x)
        f1 = Conv(self.features, self.space, from_zero=True, bias=0.0, name="f1")
        first, origin, unit, f1_unit = self.start
        openness = nn.sigmoid(f1_unit * f1(x).values.astype(jnp.float32))
        stored = Declaration(openness.shape[-1:], self.space, mean=(first - origin) / unit)
        threshold = origin + unit * self.param("threshold", stored)
        mask = nn.sigmoid(_SLOPE * (openness - threshold))
        self.sow(CLOSED_SHARE, self.space, (mask < 0.5).mean((1, 2)))
        self.sow(MASKS, self.space, mask)
        return mask
