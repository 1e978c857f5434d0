"""SLM, the self-learning mask (section 3.2.1, equations 3 to 5)."""

import math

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
# Th and F1 are stored, and so trained, in these units. With units of 1, the slope of 50 would let
# one step saturate the mask for good.
_THRESHOLD_UNIT, _F1_UNIT = _GAIN / _SLOPE, 4 * _GAIN / _SLOPE
_THRESHOLD_ORIGIN = 0.5  # Th where the stored value is zero, to which weight decay pulls
_FIRST_THRESHOLD = 0.48
FIRST_MASK = 1 / (1 + math.exp(-_SLOPE * (0.5 - _FIRST_THRESHOLD)))  # everywhere, as F1 starts at 0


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

    @nn.compact
    def __call__(self, x: FeatureMap) -> jax.Array:
        if self.context:
            x = GlobalContext(name="context")(x)
        f1 = Conv(self.features, self.space, from_zero=True, bias=0.0, name="f1")
        openness = nn.sigmoid(_F1_UNIT * f1(x).values.astype(jnp.float32))
        first = (_FIRST_THRESHOLD - _THRESHOLD_ORIGIN) / _THRESHOLD_UNIT
        stored = self.param("threshold", Declaration(openness.shape[-1:], self.space, mean=first))
        threshold = _THRESHOLD_ORIGIN + _THRESHOLD_UNIT * stored
        mask = nn.sigmoid(_SLOPE * (openness - threshold))
        self.sow(CLOSED_SHARE, self.space, (mask < 0.5).mean((1, 2)))
        self.sow(MASKS, self.space, mask)
        return mask
