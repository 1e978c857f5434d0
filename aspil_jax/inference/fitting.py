"""Fits photos of any size to a model's, inside an export, as `data/pixels.py` does with Pillow."""

from typing import Any

import jax
import jax.numpy as jnp

from aspil_jax.data.pixels import Reading
from aspil_jax.system.runtime import full_precision


@full_precision
def fitted(reading: Reading, photos: jax.Array) -> jax.Array:
    """Returns uint8 [count, height, width, 3] photos at `reading.shape`. Sizes may be symbolic."""
    given = [jnp.asarray(size).astype(jnp.float32) for size in photos.shape[1:3]]
    wanted = reading.shape[:2]
    for axis in (1, 0):  # Pillow resizes the rows first, and rounds to 8 bits in between
        length, side = given[axis], wanted[axis]
        other_length, other_side = given[1 - axis], wanted[1 - axis]
        taken, filled = length, jnp.float32(side)
        if reading.fit == "crop":
            taken = jnp.minimum(length, other_length * side / other_side)
        elif reading.fit == "pad":
            filled = jnp.round(length * other_side / other_length).clip(1, side)
        weights = _weights(photos.shape[1 + axis], side, length, taken, filled)
        rows = jnp.moveaxis(photos, 1 + axis, -1).astype(jnp.float32) @ weights
        photos = jnp.moveaxis(jnp.floor(rows + 0.5).clip(0, 255).astype(jnp.uint8), -1, 1 + axis)
    return photos


def _weights(
    pixels: Any, side: int, length: jax.Array, taken: jax.Array, filled: jax.Array
) -> jax.Array:
    """Returns the [pixels, side] matrix that resizes the middle `taken` to the middle `filled`."""
    step = taken / filled
    places = jnp.arange(side, dtype=jnp.float32) - jnp.round((side - filled) / 2)
    centres = (length - taken) / 2 + (places + 0.5) * step
    sources = jax.lax.iota(jnp.float32, pixels)[:, None] + 0.5
    x = jnp.minimum(jnp.abs(sources - centres) / jnp.maximum(step, 1), 2)
    cubic = jnp.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)  # Keys
    return jnp.where((places >= 0) & (places < filled), cubic / cubic.sum(0), 0)
