"""SLM, the self-learning mask (section 3.2.1, equations 3 to 5)."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Declaration, FeatureMap
from aspil_jax.models.layers import Conv, LayerNorm

CLOSED_SHARE = "closed_share"  # a collection: by space, [batch, channels] closed shares
MASKS = "masks"  # another: by space, the masks themselves

_SLOPE = 50.0
_FIRST_THRESHOLD = 0.4
_BOTTLENECK_RATIO = 4
_NARROWEST_BOTTLENECK = 4  # LayerNorm over fewer channels leaves little but their signs

FIRST_MASK = 1 / (1 + math.exp(-_SLOPE * (0.5 - _FIRST_THRESHOLD)))  # 0.993, as F1 starts at zero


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
    """mask = sigmoid(50 * (sigmoid(F1(GC(x))) - Th)), for the caller to multiply into F2(x)."""

    features: int
    space: str
    context: bool = True

    @nn.compact
    def __call__(self, x: FeatureMap) -> jax.Array:
        if self.context:
            x = GlobalContext(name="context")(x)
        f1 = Conv(self.features, self.space, from_zero=True, bias=0.0, name="f1")
        openness = nn.sigmoid(f1(x).values.astype(jnp.float32))
        start = Declaration(openness.shape[-1:], self.space, mean=_FIRST_THRESHOLD)
        mask = nn.sigmoid(_SLOPE * (openness - self.param("threshold", start)))
        self.sow(CLOSED_SHARE, self.space, (mask < 0.5).mean((1, 2)))
        self.sow(MASKS, self.space, mask)
        return mask
