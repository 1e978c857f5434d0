"""Training augmentations. Each maps a key and one uint8 image to another, on the device."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from aspil_jax.data.augment.autoaugment import autoaugment

Augmentation = Callable[[jax.Array, jax.Array], jax.Array]

_LEAST_WINDOW = 0.6  # the smallest zoom window, as a share of each side
_LIGHT = 0.25  # the largest change of brightness and of contrast


def unchanged(key: jax.Array, image: jax.Array) -> jax.Array:
    return image


def pad_crop_flip(key: jax.Array, image: jax.Array, may_flip: bool = True) -> jax.Array:
    """Pads with black by an eighth of the side (4 of 32), crops back, and flips half the time."""
    pad = max(1, min(image.shape[:2]) // 8)
    top, left, flip = jax.random.randint(key, (3,), 0, jnp.array([2 * pad + 1, 2 * pad + 1, 2]))
    padded = jnp.pad(image, ((pad, pad), (pad, pad), (0, 0)))
    cropped = jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)
    return jnp.where(flip, cropped[:, ::-1], cropped) if may_flip else cropped


def zoom_flip_light(key: jax.Array, image: jax.Array, may_flip: bool = True) -> jax.Array:
    """Enlarges a random window to the full size, flips half the time, and varies the light."""
    window_key, light_key, flip_key = jax.random.split(key, 3)
    extent, place = jax.random.uniform(window_key, (2, 2))
    kept = _LEAST_WINDOW + (1 - _LEAST_WINDOW) * extent
    corner = place * (1 - kept) * jnp.array(image.shape[:2])
    pixels = jax.image.scale_and_translate(
        image.astype(jnp.float32), image.shape, (0, 1), 1 / kept, -corner / kept, "cubic"
    )
    brightness, contrast = jax.random.uniform(light_key, (2,), float, 1 - _LIGHT, 1 + _LIGHT)
    pixels = brightness * (pixels.mean() + contrast * (pixels - pixels.mean()))
    pixels = pixels.round().clip(0, 255).astype(jnp.uint8)
    return (
        jnp.where(jax.random.bernoulli(flip_key), pixels[:, ::-1], pixels) if may_flip else pixels
    )


def cutout(key: jax.Array, image: jax.Array) -> jax.Array:
    """Blacks out a box of half each side, centred on a random pixel (DeVries and Taylor, 2017)."""
    sides = image.shape[:2]
    middles = jax.random.randint(key, (2,), 0, jnp.array(sides))
    rows, columns = (
        abs(jnp.arange(side) + 0.5 - middle) < side / 4
        for side, middle in zip(sides, middles, strict=True)
    )
    return jnp.where((rows[:, None] & columns)[..., None], 0, image)


def _in_turn(*augmentations: Augmentation) -> Augmentation:
    def each(key: jax.Array, image: jax.Array) -> jax.Array:
        for place, augmentation in enumerate(augmentations):
            image = augmentation(jax.random.fold_in(key, place), image)
        return image

    return each


def _by_name(may_flip: bool) -> dict[str, Augmentation]:
    basic = functools.partial(pad_crop_flip, may_flip=may_flip)
    return {
        "none": unchanged,
        "basic": basic,
        "photo": functools.partial(zoom_flip_light, may_flip=may_flip),
        "cutout": _in_turn(basic, cutout),
        "autoaugment": _in_turn(basic, autoaugment),
        "autoaugment_cutout": _in_turn(basic, autoaugment, cutout),
    }


AUGMENTATIONS, WITHOUT_FLIPS = _by_name(may_flip=True), _by_name(may_flip=False)
