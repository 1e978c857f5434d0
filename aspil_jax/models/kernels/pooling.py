"""Max pooling, in forms whose gradients XLA's CPU backend runs well."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from aspil_jax.models.kernels.convolution import has_cpu_kernels

_CORNERS = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)


def halved(x: jax.Array) -> jax.Array:
    """Applies 2x2 max pooling. It keeps an odd side's last pixel, so no image is too small."""
    for axis in (1, 2):
        if (side := x.shape[axis]) % 2:
            x = jnp.concatenate([x, lax.slice_in_dim(x, side - 1, side, axis=axis)], axis)
    batch, height, width, channels = x.shape
    windows = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    return _largest(windows) if has_cpu_kernels() else windows.max((2, 4))


@jax.custom_vjp
def _largest(windows: jax.Array) -> jax.Array:
    return _largest_and_corner(windows)[0]


def _largest_and_corner(windows: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b, c, d = (windows[:, :, row, :, column] for row in (0, 1) for column in (0, 1))
    top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
    corner = jnp.where(bottom > top, 2 + (d > c).astype(np.int8), (b > a).astype(np.int8))
    return jnp.maximum(top, bottom), corner


def _to_corner(corner: jax.Array, upstream: jax.Array) -> tuple[jax.Array]:
    return (jnp.where(corner[:, :, None, :, None] == _CORNERS, upstream[:, :, None, :, None], 0),)


_largest.defvjp(_largest_and_corner, _to_corner)
