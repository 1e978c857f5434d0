"""The vision transformer (Dosovitskiy et al., 2021), with pre-norm blocks and a class token."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import Mode

ADAPTER = "adapter"  # its name inside each block

_EPSILON = 1e-6
_ADAPTER_WIDTH, _ADAPTER_DROPOUT, _ADAPTER_SCALE = 64, 0.1, 0.1
_PATCHES_ACROSS, _HEAD_WIDTH, _EXPANSION = 8, 32, 4  # of a ViT that has no pretrained weights


def _product(subscripts: str, left: jax.Array, right: jax.Array, precision: str) -> jax.Array:
    """Returns a float32 product of operands that are first rounded to `precision`."""
    operands = (left.astype(precision), right.astype(precision))
    return jnp.einsum(
        subscripts, *operands, precision="highest", preferred_element_type=jnp.float32
    )


class Dense(nn.Module):
    features: int
    precision: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        rows = _product("ri,io->ro", x.reshape(-1, x.shape[-1]), kernel, self.precision)
        return (rows + bias).reshape(*x.shape[:-1], self.features)


class Adapter(nn.Module):
    """AdaptFormer's bottleneck (Chen et al., 2022). It starts at zero, and so changes nothing."""

    train: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = nn.relu(nn.Dense(_ADAPTER_WIDTH, name="down")(x))
        hidden = nn.Dropout(_ADAPTER_DROPOUT, deterministic=not self.train)(hidden)
        up = nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="up")
        return _ADAPTER_SCALE * up(hidden)


class Block(nn.Module):
    """Self-attention and then an MLP, each added to the [batch, tokens, width] stream."""

    heads: int
    hidden: int
    precision: str
    class_token_only: bool  # nothing reads the other tokens after the last block
    has_adapter: bool

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, presence: jax.Array | None) -> jax.Array:
        width, dense = x.shape[-1], functools.partial(Dense, precision=self.precision)

        def by_head(tokens: jax.Array, name: str) -> jax.Array:
            projected = dense(width, name=name)(tokens)
            return projected.reshape(*tokens.shape[:2], self.heads, -1).swapaxes(1, 2)

        normal = nn.LayerNorm(_EPSILON, name="attention_norm")(x)
        x = x[:, :1] if self.class_token_only else x
        queries = by_head(normal[:, : x.shape[1]], "query") * (width // self.heads) ** -0.5
        scores = _product("bhqd,bhkd->bhqk", queries, by_head(normal, "key"), self.precision)
        if presence is not None:
            scores += jnp.log(jnp.concatenate([jnp.ones(1), presence.ravel()]))
        weights, values = jax.nn.softmax(scores), by_head(normal, "value")
        attended = _product("bhqk,bhkd->bhqd", weights, values, self.precision)
        x += dense(width, name="output")(attended.swapaxes(1, 2).reshape(x.shape))

        hidden = dense(self.hidden, name="up")(nn.LayerNorm(_EPSILON, name="mlp_norm")(x))
        if self.has_adapter:
            x += Adapter(train, name=ADAPTER)(x)
        return x + dense(width, name="down")(nn.gelu(hidden, approximate=False))


class ViT(nn.Module):
    """Maps standardised [batch, side, side, 3] pixels to the [batch, width] class token.

    Beside it comes the map of patches after the first quarter of the blocks. `presence` multiplies
    the attention that each patch gets from the class token in the last block.
    """

    patch: int
    width: int
    depth: int
    heads: int
    hidden: int
    precision: str = "float32"  # of the matrix products' operands; all else is float32
    has_adapters: bool = False

    @nn.compact
    def __call__(
        self, pixels: jax.Array, train: bool = False, presence: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        batch, across = pixels.shape[0], pixels.shape[1] // self.patch
        grid = pixels.reshape(batch, across, self.patch, across, self.patch, 3)
        patches = grid.swapaxes(2, 3).reshape(batch, across**2, 3 * self.patch**2)
        start = nn.initializers.normal(0.02)
        token = self.param("class_token", start, (1, self.width))
        x = Dense(self.width, self.precision, name="patches")(patches)
        x = jnp.concatenate([jnp.broadcast_to(token, (batch, 1, self.width)), x], 1)
        x += self.param("positions", start, x.shape[1:])
        block = functools.partial(Block, self.heads, self.hidden, self.precision)
        for number in range(1, self.depth + 1):
            if number == self.depth // 4 + 1:
                early = x[:, 1:].reshape(batch, across, across, self.width)
            is_last = number == self.depth
            layer = block(is_last, self.has_adapters, name=f"block{number}")
            x = layer(x, train, presence if is_last else None)
        return nn.LayerNorm(_EPSILON, name="norm")(x[:, 0]), early


class TrainableViT(Backbone):
    """A ViT as a backbone. Pretrained weights set its sizes; one left at 0 suits the images."""

    side: int = 0  # to which it resizes the images
    patch: int = 0
    depth: int = 6
    heads: int = 0
    hidden: int = 0
    has_adapters: bool = False

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        batch, height, _, channels = x.values.shape
        patch = self.patch or max(2, height // _PATCHES_ACROSS)
        side = self.side or height // patch * patch
        heads = self.heads or math.gcd(self.width, max(1, self.width // _HEAD_WIDTH))
        hidden = self.hidden or _EXPANSION * self.width
        vit = ViT(
            patch,
            self.width,
            self.depth,
            heads,
            hidden,
            mode.precision,
            self.has_adapters,
            name="vit",
        )
        pixels = jax.image.resize(x.values, (batch, side, side, channels), "cubic")
        return self.masked_levels([vit(pixels, mode.train)[0]])
