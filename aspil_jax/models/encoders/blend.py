"""Features that tell look-alikes apart: a ViT's token beside a MobileNet's map and the colours.

A class token says what a thing is, and hardly which colour or print it has. The other parts do.
They are pooled mostly from the middle of the picture, and so describe the thing more than its
shelf. The parts and their weights were chosen on fruit, birds, CIFAR and drawn cartons, scoring
other images than benchmarks/encoder_choice.py does.
"""

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders import mobilenet
from aspil_jax.models.head import l2_normalise

# A stored encoder's features, and so every saved model, depend on all of these numbers.
_TOKEN, _EARLY_PATCHES, _MOBILENET, _COLOURS = 1.0, 0.7, 0.6, 0.35
_COLOURS_WITHOUT_A_VIT = 0.2
_SPREAD = 0.22  # of the pooling's Gaussian, as a share of the side
_CELL, _BLACK_LEVEL = 4, 0.08  # against the noise in single and in dark pixels
_BINS, _LARGEST_LOG_RATIO = 11, 1.5
_UNDER_ROOTS = 1e-6  # keeps their gradients finite


def width_of(params: Tree) -> int:
    of_vit = 2 * params["class_token"].size if "class_token" in params else 0
    return of_vit + mobilenet.width_of(params["mobilenet"]) // 2 + _BINS**2


def blended(
    params: Tree,
    images: jax.Array,
    of_vit: tuple[jax.Array, jax.Array] | None,
    presence: jax.Array | None,
) -> jax.Array:
    """Returns [batch, width] features. `of_vit` is the class token and an early map of patches."""
    parts = [
        _MOBILENET * of_mobilenet(mobilenet.last_map(params["mobilenet"], images), presence),
        (_COLOURS if of_vit else _COLOURS_WITHOUT_A_VIT) * _colours(images, presence),
    ]
    if of_vit:
        token, patches = of_vit
        early = _pooled(jax.nn.standardize(patches), presence)
        parts = [_TOKEN * l2_normalise(token), _EARLY_PATCHES * l2_normalise(early), *parts]
    return jnp.concatenate(parts, 1)


def of_mobilenet(last_map: jax.Array, presence: jax.Array | None = None) -> jax.Array:
    """Returns differences of pairs of pooled channels, which halves the size of a head."""
    first, second = jnp.split(jnp.sqrt(_pooled(last_map, presence) + _UNDER_ROOTS), 2, 1)
    return l2_normalise(first - second)


def _colours(images: jax.Array, presence: jax.Array | None) -> jax.Array:
    """Returns the root of a histogram of red / green and blue / yellow, ratios that shade keeps."""
    batch, across = images.shape[0], images.shape[1] // _CELL
    whole = images[:, : across * _CELL, : across * _CELL] / 255
    cells = whole.reshape(batch, across, _CELL, across, _CELL, 3).mean((2, 4))
    red, green, blue = jnp.split(jnp.log(cells.reshape(batch, across**2, 3) + _BLACK_LEVEL), 3, 2)
    bins, step = np.linspace(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO, _BINS, retstep=True)

    def shares(ratios: jax.Array) -> jax.Array:
        ratios = ratios.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        return jax.nn.relu(1 - jnp.abs(ratios - np.float32(bins)) / float(step))

    weighted = shares(red - green) * _weights(across, presence).reshape(-1, 1)
    histogram = jnp.einsum("npi,npj->nij", weighted, shares(blue - (red + green) / 2))
    return l2_normalise(jnp.sqrt(histogram.reshape(batch, _BINS**2) + _UNDER_ROOTS))


def _pooled(maps: jax.Array, presence: jax.Array | None) -> jax.Array:
    return (maps * _weights(maps.shape[1], presence)[..., None]).sum((1, 2))


def _weights(across: int, presence: jax.Array | None) -> jax.Array:
    """Returns the [across, across] share that each position has in a pooled value."""
    bell = np.exp(-0.5 * np.square(((np.arange(across) + 0.5) / across - 0.5) / _SPREAD))
    weights = jnp.asarray(np.outer(bell, bell), jnp.float32)
    if presence is not None:
        weights *= jax.image.resize(presence, weights.shape, "linear")
    return weights / weights.sum()
