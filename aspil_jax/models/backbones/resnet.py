"""Residual backbones (He et al., 2016)."""

from collections.abc import Sequence

import flax.linen as nn

from aspil_jax.models.backbones.base import Backbone, Masking
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import ConvNorm, Mode

_EXPANSION = 4  # a bottleneck's output channels for each inner one


class Block(nn.Module):
    """Two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1."""

    features: int  # of the inner layers
    space: str  # the residual stream that the block adds into
    stride: int
    masking: Masking
    bottleneck: bool
    last_gamma: float
    signed: bool

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        def rectified(
            source: FeatureMap, size: int, stride: int, name: str, space: str
        ) -> FeatureMap:
            layer = ConvNorm(self.features, space, size, stride, name=name)
            return FeatureMap(nn.relu(layer(source, mode)), space)

        inner, outputs, last_size = x, self.features, 3
        if self.bottleneck:
            inner = rectified(x, 1, 1, "narrow", f"{self.name}_narrow")
            outputs, last_size = _EXPANSION * self.features, 1
        inner = rectified(inner, 3, self.stride, "first", f"{self.name}_inner")
        second = ConvNorm(outputs, self.space, last_size, 1, self.last_gamma, name="second")
        residual = self.masking.apply(FeatureMap(second(inner, mode), self.space), inner)
        shortcut = x.values
        if x.space != self.space:
            shortcut = ConvNorm(outputs, self.space, 1, self.stride, name="shortcut")(x, mode)
        total = shortcut + residual
        return FeatureMap(total if self.signed else nn.relu(total), self.space)


class ResNet(Backbone):
    """A ResNet with `depths` blocks in each level. SLM masks each level's last convolution."""

    depths: Sequence[int]
    bottleneck: bool = False
    last_gamma: float = 1.0  # of each block; at 0 a deep network starts as a shallow one

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        x = self.stem_map(x, mode, "stem" if self.bottleneck else "level1")
        levels = []
        for level in range(1, len(self.depths) + 1):
            levels.append(x := self._level(x, mode, level))
        return levels[-2:] if self.bottleneck else levels  # fewer gates in GBF (appendix B)

    @nn.compact
    def last_level(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        return self._level(x, mode, len(self.depths))

    @nn.nowrap
    def _level(self, x: FeatureMap, mode: Mode, level: int) -> FeatureMap:
        depth = self.depths[level - 1]
        for block in range(1, depth + 1):
            x = Block(
                features=self.width * 2 ** (level - 1),
                space=f"level{level}",
                stride=2 if level > 1 and block == 1 else 1,
                masking=self.masking if block == depth else Masking(),
                bottleneck=self.bottleneck,
                last_gamma=self.last_gamma,
                signed=self.signed and (level, block) == (len(self.depths), depth),
                name=f"level{level}_block{block}",
            )(x, mode)
        return x
