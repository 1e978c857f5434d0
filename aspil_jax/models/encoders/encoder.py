"""An encoder as a value: its shape and its weights."""

import dataclasses
import functools
import hashlib
import math

import jax
import numpy as np

from aspil_jax.models.backbones.vit import ADAPTER, ViT
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.blend import blended
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network

FEATURE_TYPE = np.float16  # a workdir may keep every image's features, and needs no more digits
RESNET18 = Architecture("resnet18", 64, "imagenet", "bias_free", capacity=1)

_PIXELS_A_PLACE = 16  # in a convolutional network's map of evidence


def has_adapters(variables: Tree) -> bool:
    return ADAPTER in variables["params"].get("block1", {})


@dataclasses.dataclass(frozen=True)
class EncoderShape:
    """All that is needed to build an encoder.

    With blocks it has a ViT, and a blend has a MobileNet. One with neither is the ResNet-18.
    """

    side: int  # of the square images that it takes
    width: int  # of its features
    blocks: int = 0
    patch: int = 0
    heads: int = 0
    hidden: int = 0
    pixel_mean: tuple[float, ...] = (0.0, 0.0, 0.0)  # for pixels from 0 to 1
    pixel_deviation: tuple[float, ...] = (1.0, 1.0, 1.0)
    is_blend: bool = False

    def __post_init__(self) -> None:
        for name in ("pixel_mean", "pixel_deviation"):  # JSON gives lists, which have no hash
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def features(self, variables: Tree, images: jax.Array, precision: str) -> jax.Array:
        """Returns the [batch, 1, 1, width] features of uint8 [batch, side, side, 3] images.

        They are a map of one position, so that a network takes them in place of pixels.
        """
        return self._rows(variables, images, precision, None)[:, None, None].astype(FEATURE_TYPE)

    def evidence(self, variables: Tree, image: jax.Array, direction: jax.Array) -> jax.Array:
        """Returns a map of what each place of one image adds to unit features · `direction`.

        It is the gradient by a weight on each place, in a ViT's last attention and in each pooling.
        """

        def score(presence: jax.Array) -> jax.Array:
            rows = self._rows(variables, image[None], "float32", presence)
            return l2_normalise(rows)[0] @ direction

        across = math.ceil(self.side / (self.patch or _PIXELS_A_PLACE))
        return jax.grad(score)(jax.numpy.ones((across, across)))

    def _rows(
        self, variables: Tree, images: jax.Array, precision: str, presence: jax.Array | None
    ) -> jax.Array:
        of_vit: Tree = None
        if self.blocks:
            mean, deviation = np.array([self.pixel_mean, self.pixel_deviation], np.float32)
            width = variables["params"]["class_token"].size
            sizes = self.patch, width, self.blocks, self.heads, self.hidden
            vit = ViT(*sizes, precision, has_adapters(variables))
            of_vit = vit.apply(variables, (images / 255 - mean) / deviation, presence=presence)
        if self.is_blend:
            return blended(variables["params"], images, of_vit, presence)
        return of_vit[0] if of_vit else _of_resnet(variables, images, presence)


def _of_resnet(variables: Tree, images: jax.Array, presence: jax.Array | None) -> jax.Array:
    with stock_kernels():  # a few images do not repay Winograd's transform of the kernels
        _, kept = Network(RESNET18).apply(
            variables, images, Mode(), capture_intermediates=lambda one, _: one.name == "backbone"
        )
    last = kept["intermediates"]["backbone"]["__call__"][0][-1].values
    if presence is not None:
        last *= jax.image.resize(presence, last.shape[1:3], "linear")[..., None]
    return last.mean((1, 2))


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
        # A blend's weights already set it apart, and stored digests do not cover that field.
        content = hashlib.sha256(repr(dataclasses.astuple(self.shape)[:-1]).encode())
        for leaf in jax.tree.leaves(self.variables):
            content.update(np.ascontiguousarray(leaf).data)
        return content.hexdigest()[:32]
