"""A shallow, wide ResNet that shrinks its maps by max pooling, and learns much in few epochs."""

import flax.linen as nn

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.backbones.resnet import Block
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.kernels.convolution import max_pool
from aspil_jax.models.kernels.pooling import halved
from aspil_jax.models.layers import BatchNorm, Conv, Mode

_WIDTHS = (1, 3, 6)  # of each level, as a multiple of the first


class ResNet9(Backbone):
    """Three levels of convolution, 2x2 pooling and BatchNorm. The last two add a residual block."""

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        x = self._pooled(x, mode, 1, self.stem.size, self.stem.stride)
        first = x._replace(values=max_pool(x.values)) if self.stem.pooled else x
        second = self._level(first, mode, 2)
        return [first, second, self.last_level(second, mode)]

    @nn.compact
    def last_level(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        return self._level(x, mode, len(_WIDTHS))

    @nn.nowrap
    def _pooled(self, x: FeatureMap, mode: Mode, level: int, size: int, stride: int) -> FeatureMap:
        space, features = f"level{level}", self.width * _WIDTHS[level - 1]
        y = Conv(features, space, size, stride, name=f"{space}_conv")(x)
        normalised = BatchNorm(name=f"{space}_norm")(FeatureMap(halved(y.values), space), mode)
        return FeatureMap(nn.relu(normalised), space)

    @nn.nowrap
    def _level(self, x: FeatureMap, mode: Mode, level: int) -> FeatureMap:
        block = Block(
            features=self.width * _WIDTHS[level - 1],
            space=f"level{level}",
            stride=1,
            masking=self.masking,
            bottleneck=False,
            last_gamma=1.0,
            signed=self.signed and level == len(_WIDTHS),
            name=f"level{level}_block1",
        )
        return block(self._pooled(x, mode, level, 3, 1), mode)
