"""The vision transformer (Dosovitskiy et al., 2021), with pre-norm blocks and a class token."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

_EPSILON = 1e-6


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


class Block(nn.Module):
    """Self-attention and then an MLP, each added to the [batch, tokens, width] stream."""

    heads: int
    hidden: int
    precision: str
    class_token_only: bool  # nothing reads the other tokens after the last block

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, dense = x.shape[-1], functools.partial(Dense, precision=self.precision)

        def by_head(tokens: jax.Array, name: str) -> jax.Array:
            projected = dense(width, name=name)(tokens)
            return projected.reshape(*tokens.shape[:2], self.heads, -1).swapaxes(1, 2)

        normal = nn.LayerNorm(_EPSILON, name="attention_norm")(x)
        x = x[:, :1] if self.class_token_only else x
        queries = by_head(normal[:, : x.shape[1]], "query") * (width // self.heads) ** -0.5
        scores = _product("bhqd,bhkd->bhqk", queries, by_head(normal, "key"), self.precision)
        weights, values = jax.nn.softmax(scores), by_head(normal, "value")
        attended = _product("bhqk,bhkd->bhqd", weights, values, self.precision)
        x += dense(width, name="output")(attended.swapaxes(1, 2).reshape(x.shape))

        hidden = dense(self.hidden, name="up")(nn.LayerNorm(_EPSILON, name="mlp_norm")(x))
        return x + dense(width, name="down")(nn.gelu(hidden, approximate=False))


class ViT(nn.Module):
    """Maps standardised [batch, side, side, 3] pixels to the [batch, width] class token."""

    patch: int
    width: int
    depth: int
    heads: int
    hidden: int
    precision: str = "float32"  # of the matrix products' operands; all else is float32

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        batch, across = pixels.shape[0], pixels.shape[1] // self.patch
        grid = pixels.reshape(batch, across, self.patch, across, self.patch, 3)
        patches = grid.swapaxes(2, 3).reshape(batch, across**2, 3 * self.patch**2)
        start = nn.initializers.normal(0.02)
        token = self.param("class_token", start, (1, self.width))
        x = Dense(self.width, self.precision, name="patches")(patches)
        x = jnp.concatenate([jnp.broadcast_to(token, (batch, 1, self.width)), x], 1)
        x += self.param("positions", start, x.shape[1:])
        for number in range(1, self.depth + 1):
            is_last = number == self.depth
            x = Block(self.heads, self.hidden, self.precision, is_last, name=f"block{number}")(x)
        return nn.LayerNorm(_EPSILON, name="norm")(x[:, 0])
