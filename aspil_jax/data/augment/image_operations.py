"""Pillow's image operations, for one RGB image on the device. Pixels are int32, from 0 to 255."""

import jax
import jax.numpy as jnp

Amount = jax.Array | float

_FILL = 128  # the grey that fills the gap left by a moved image
_LUMA = (19595, 38470, 7471)  # ITU-R 601, in 65,536ths


def invert(image: jax.Array) -> jax.Array:
    return 255 - image


def solarize(image: jax.Array, threshold: Amount) -> jax.Array:
    return jnp.where(image < threshold, image, invert(image))


def posterize(image: jax.Array, bits: Amount) -> jax.Array:
    dropped = 8 - jnp.round(bits).astype(jnp.int32)
    return image >> dropped << dropped


def autocontrast(image: jax.Array) -> jax.Array:
    darkest, span = image.min((0, 1)), jnp.ptp(image, (0, 1))
    return jnp.where(span > 0, (image - darkest) * 255 // jnp.maximum(span, 1), image)


def equalize(image: jax.Array) -> jax.Array:
    def flatten_histogram(channel: jax.Array) -> jax.Array:
        counts = jnp.bincount(channel.ravel(), length=256)
        per_level = (channel.size - counts[channel.max()]) // 255
        levels = (counts.cumsum() - counts + per_level // 2) // jnp.maximum(per_level, 1)
        return jnp.where(per_level > 0, jnp.minimum(levels, 255)[channel], channel)

    return jax.vmap(flatten_histogram, 2, 2)(image)


def _grey(image: jax.Array) -> jax.Array:
    return ((image * jnp.array(_LUMA)).sum(2, keepdims=True) + 2**15) >> 16


def _blend(dull: Amount, image: jax.Array, factor: Amount) -> jax.Array:
    """Blends two images. A factor of 0 gives `dull`, 1 gives `image`, and more exaggerates it."""
    return jnp.clip(dull + factor * (image - dull), 0, 255).astype(jnp.int32)


def brightness(image: jax.Array, factor: Amount) -> jax.Array:
    return _blend(0, image, factor)


def colour(image: jax.Array, factor: Amount) -> jax.Array:
    return _blend(_grey(image), image, factor)


def contrast(image: jax.Array, factor: Amount) -> jax.Array:
    return _blend(jnp.floor(_grey(image).mean() + 0.5), image, factor)


def sharpness(image: jax.Array, factor: Amount) -> jax.Array:
    rows = image[:-2] + image[1:-1] + image[2:]
    weighted = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * image[1:-1, 1:-1]
    return _blend(image.at[1:-1, 1:-1].set((weighted + 6) // 13), image, factor)


def _centres(image: jax.Array) -> tuple[jax.Array, jax.Array]:
    height, width = image.shape[:2]
    return jnp.arange(height)[:, None] + 0.5, jnp.arange(width) + 0.5


def _read_at(image: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    rows, columns = (jnp.floor(place).astype(jnp.int32) for place in (y, x))
    return image.at[rows, columns].get(mode="fill", fill_value=_FILL, wrap_negative_indices=False)


def translate(image: jax.Array, up: Amount, left: Amount) -> jax.Array:
    """Shifts the image up and left, by the given shares of its height and width."""
    y, x = _centres(image)
    return _read_at(image, y + up * image.shape[0], x + left * image.shape[1])


def shear_y(image: jax.Array, slope: Amount) -> jax.Array:
    y, x = _centres(image)
    return _read_at(image, y + slope * x, x)


def rotate(image: jax.Array, degrees: Amount) -> jax.Array:
    """Rotates the image anticlockwise about its centre."""
    middle_y, middle_x = image.shape[0] / 2, image.shape[1] / 2
    y, x = _centres(image)
    y, x = y - middle_y, x - middle_x
    sine, cosine = jnp.sin(jnp.radians(degrees)), jnp.cos(jnp.radians(degrees))
    return _read_at(image, middle_y + cosine * y + sine * x, middle_x + cosine * x - sine * y)
