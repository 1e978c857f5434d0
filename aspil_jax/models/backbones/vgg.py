"""VGG-16's thirteen convolutions (Simonyan and Zisserman, 2015), each with a BatchNorm."""

import flax.linen as nn

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.kernels.pooling import halved
from aspil_jax.models.layers import ConvNorm, Mode

_LEVELS = ((2, 1), (2, 2), (3, 4), (3, 8), (3, 8))  # layers, and channels as a multiple of width


class VGG16(Backbone):
    """VGG-16, whose first convolution is the stem. SLM masks each level's last convolution."""

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        x = self.stem_map(x, mode, "level1_layer1")
        levels = []
        for level in range(1, len(_LEVELS) + 1):
            levels.append(x := self._level(x, mode, level))
        return levels

    @nn.compact
    def last_level(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        return self._level(x, mode, len(_LEVELS))

    @nn.nowrap
    def _level(self, x: FeatureMap, mode: Mode, level: int) -> FeatureMap:
        depth, multiple = _LEVELS[level - 1]
        if level > 1:
            x = FeatureMap(halved(x.values), x.space)
        for layer in range(1 if level > 1 else 2, depth + 1):
            name = f"level{level}_layer{layer}"
            space = f"level{level}" if layer == depth else name
            y = ConvNorm(self.width * multiple, space, 3, name=name)(x, mode)
            if layer == depth:
                y = self.masking.apply(FeatureMap(y, space), x, f"{space}_slm")
            is_signed = self.signed and (level, layer) == (len(_LEVELS), depth)
            x = FeatureMap(y if is_signed else nn.relu(y), space)
        return x
