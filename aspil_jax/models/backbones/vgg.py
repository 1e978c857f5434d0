"""VGG-16's thirteen convolutions (Simonyan and Zisserman, 2015), each with a BatchNorm."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import ConvNorm, Mode

_LEVELS = ((2, 1), (2, 2), (3, 4), (3, 8), (3, 8))  # layers, and channels as a multiple of width


def _halved(rectified: jax.Array) -> jax.Array:
    """Applies 2x2 max pooling. It keeps an odd side's last pixel, so no image is too small."""
    x = jnp.pad(rectified, [(0, 0), *((0, side % 2) for side in rectified.shape[1:3]), (0, 0)])
    x = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(x[:, :, ::2], x[:, :, 1::2])


class VGG16(Backbone):
    """VGG-16, whose first convolution is the stem. SLM masks each level's last convolution."""

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        x = self.stem_map(x, mode, "level1_layer1")
        levels: list[FeatureMap] = []
        for level, (depth, multiple) in enumerate(_LEVELS, 1):
            if levels:
                x = FeatureMap(_halved(x.values), x.space)
            for layer in range(1 if levels else 2, depth + 1):
                name = f"level{level}_layer{layer}"
                space = f"level{level}" if layer == depth else name
                y = ConvNorm(self.width * multiple, space, 3, name=name)(x, mode)
                if layer == depth:
                    y = self.masking.apply(FeatureMap(y, space), x, f"{space}_slm")
                is_signed = self.signed and (level, layer) == (len(_LEVELS), depth)
                x = FeatureMap(y if is_signed else nn.relu(y), space)
            levels.append(x)
        return levels
