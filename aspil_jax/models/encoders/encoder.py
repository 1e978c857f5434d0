"""An encoder as a value: its shape and its weights."""

import dataclasses
import functools
import hashlib

import jax
import numpy as np

from aspil_jax.models.backbones.vit import ADAPTER, ViT
from aspil_jax.models.channels import Tree
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network

FEATURE_TYPE = np.float16  # a workdir may keep every image's features, and needs no more digits
RESNET18 = Architecture("resnet18", 64, "imagenet", "bias_free", capacity=1)


def has_adapters(variables: Tree) -> bool:
    return ADAPTER in variables["params"].get("block1", {})


@dataclasses.dataclass(frozen=True)
class EncoderShape:
    """All that is needed to build an encoder. One with no blocks is the ResNet-18."""

    side: int  # of the square images that it takes
    width: int  # of its features
    blocks: int = 0
    patch: int = 0
    heads: int = 0
    hidden: int = 0
    pixel_mean: tuple[float, ...] = (0.0, 0.0, 0.0)  # for pixels from 0 to 1
    pixel_deviation: tuple[float, ...] = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        for name in ("pixel_mean", "pixel_deviation"):  # JSON gives lists, which have no hash
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def features(self, variables: Tree, images: jax.Array, precision: str) -> jax.Array:
        """Returns the [batch, 1, 1, width] features of uint8 [batch, side, side, 3] images.

        They are a map of one position, so that a network takes them in place of pixels.
        """
        rows: Tree
        if self.blocks:
            mean, deviation = np.array([self.pixel_mean, self.pixel_deviation], np.float32)
            pixels = (images / 255 - mean) / deviation
            sizes = self.patch, self.width, self.blocks, self.heads, self.hidden
            rows = ViT(*sizes, precision, has_adapters(variables)).apply(variables, pixels)
        else:
            with stock_kernels():  # a few images do not repay Winograd's transform of the kernels
                rows, _ = Network(RESNET18).apply(variables, images, Mode())
        return rows[:, None, None].astype(FEATURE_TYPE)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    shape: EncoderShape
    variables: Tree

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.shape.side, self.shape.side, 3

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.variables["params"]))

    @functools.cached_property
    def digest(self) -> str:
        """A hash that is the same for two encoders only if they give the same features."""
        content = hashlib.sha256(repr(dataclasses.astuple(self.shape)).encode())
        for leaf in jax.tree.leaves(self.variables):
            content.update(np.ascontiguousarray(leaf).data)
        return content.hexdigest()[:32]
