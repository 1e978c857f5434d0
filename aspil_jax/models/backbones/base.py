"""What every backbone is given, and the parts that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax

from aspil_jax.errors import InputError
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.kernels.convolution import max_pool
from aspil_jax.models.layers import ConvNorm, Mode
from aspil_jax.models.slm import SelfLearningMask


class Stem(NamedTuple):
    size: int
    stride: int
    pooled: bool


STEMS = {
    "plain": Stem(3, 1, pooled=False),
    "strided": Stem(3, 2, pooled=False),
    "pooled": Stem(3, 1, pooled=True),
    "imagenet": Stem(7, 2, pooled=True),
}


class Masking(NamedTuple):
    """The SLM settings of a layer: whether it is on, and whether it has a GC block."""

    slm: bool = False
    context: bool = True

    def apply(self, y: FeatureMap, source: FeatureMap, name: str = "slm") -> jax.Array:
        """Masks `y`, a normalised convolution of `source`. Call it inside a compact module."""
        if not self.slm:
            return y.values
        assert y.space is not None
        mask = SelfLearningMask(y.values.shape[-1], y.space, self.context, name=name)
        rows, columns = (-(-source.values.shape[axis] // y.values.shape[axis]) for axis in (1, 2))
        return (y.values * mask(source)[:, ::rows, ::columns]).astype(y.values.dtype)  # y's stride


class Backbone(nn.Module):
    """The base class of backbones. `__call__(x, mode)` returns feature maps, from fine to coarse.

    The last map gives the features, and GBF fuses up to three before it. The names of the last
    level's channel spaces must start with the name of the last map's space.
    """

    width: int
    stem: Stem
    masking: Masking
    signed: bool  # the last map takes no ReLU

    def last_level(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        """Returns the last map from the one before it, with the layer names of `__call__`."""
        raise InputError(
            "Branches that share a trunk, as memo's do, need a backbone that can run its last "
            f"level alone, and {type(self).__name__} has no `last_level`. Choose a ResNet or vgg16."
        )

    @nn.nowrap
    def stem_map(self, x: FeatureMap, mode: Mode, space: str) -> FeatureMap:
        """Applies the stem: a convolution, BatchNorm and ReLU, then any pooling that it has."""
        stem = ConvNorm(self.width, space, self.stem.size, self.stem.stride, name="stem")
        values = nn.relu(stem(x, mode))
        return FeatureMap(max_pool(values) if self.stem.pooled else values, space)

    @nn.nowrap
    def masked_levels(self, outputs: Sequence[jax.Array]) -> list[FeatureMap]:
        """Returns a plain module's maps or [batch, features] rows as levels, with SLM on each."""
        levels = []
        for number, values in enumerate(outputs, 1):
            space = f"level{number}"
            y = FeatureMap(values[:, None, None] if values.ndim == 2 else values, space)
            levels.append(FeatureMap(self.masking.apply(y, y, f"{space}_slm"), space))
        return levels
