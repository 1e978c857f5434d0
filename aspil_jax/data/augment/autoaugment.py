"""AutoAugment's CIFAR policy (Cubuk et al., 2019).

The policy is that of `DeepVoltaire/AutoAugment` on GitHub, but we shear by the nearest pixel and
rotate either way.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.data.augment import image_operations as operations

_TOP_LEVEL = 9
_LONGEST_SHIFT = 150 / 331  # as a share of the image's side

# Each takes an image and a strength from -1 to 1, whose sign is random.
_OPERATIONS: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "autocontrast": lambda image, _: operations.autocontrast(image),
    "equalize": lambda image, _: operations.equalize(image),
    "invert": lambda image, _: operations.invert(image),
    "posterize": lambda image, strength: operations.posterize(image, 8 - 4 * abs(strength)),
    "solarize": lambda image, strength: operations.solarize(image, 256 * (1 - abs(strength))),
    "brightness": lambda image, strength: operations.brightness(image, 1 + 0.9 * strength),
    "colour": lambda image, strength: operations.colour(image, 1 + 0.9 * strength),
    "contrast": lambda image, strength: operations.contrast(image, 1 + 0.9 * strength),
    "sharpness": lambda image, strength: operations.sharpness(image, 1 + 0.9 * strength),
    "rotate": lambda image, strength: operations.rotate(image, 30 * strength),
    "shear_y": lambda image, strength: operations.shear_y(image, 0.3 * strength),
    "shift_x": lambda image, strength: operations.translate(image, 0, _LONGEST_SHIFT * strength),
    "shift_y": lambda image, strength: operations.translate(image, _LONGEST_SHIFT * strength, 0),
}

# Pairs of (operation, probability, level).
POLICY = (
    (("invert", 0.1, 7), ("contrast", 0.2, 6)),
    (("rotate", 0.7, 2), ("shift_x", 0.3, 9)),
    (("sharpness", 0.8, 1), ("sharpness", 0.9, 3)),
    (("shear_y", 0.5, 8), ("shift_y", 0.7, 9)),
    (("autocontrast", 0.5, 8), ("equalize", 0.9, 2)),
    (("shear_y", 0.2, 7), ("posterize", 0.3, 7)),
    (("colour", 0.4, 3), ("brightness", 0.6, 7)),
    (("sharpness", 0.3, 9), ("brightness", 0.7, 9)),
    (("equalize", 0.6, 5), ("equalize", 0.5, 1)),
    (("contrast", 0.6, 7), ("sharpness", 0.6, 5)),
    (("colour", 0.7, 7), ("shift_x", 0.5, 8)),
    (("equalize", 0.3, 7), ("autocontrast", 0.4, 8)),
    (("shift_y", 0.4, 3), ("sharpness", 0.2, 6)),
    (("brightness", 0.9, 6), ("colour", 0.2, 8)),
    (("solarize", 0.5, 2), ("invert", 0.0, 3)),
    (("equalize", 0.2, 0), ("autocontrast", 0.6, 0)),
    (("equalize", 0.2, 8), ("equalize", 0.6, 4)),
    (("colour", 0.9, 9), ("equalize", 0.6, 6)),
    (("autocontrast", 0.8, 4), ("solarize", 0.2, 8)),
    (("brightness", 0.1, 3), ("colour", 0.7, 0)),
    (("solarize", 0.4, 5), ("autocontrast", 0.9, 3)),
    (("shift_y", 0.9, 9), ("shift_y", 0.7, 9)),
    (("autocontrast", 0.9, 2), ("solarize", 0.8, 3)),
    (("equalize", 0.8, 8), ("invert", 0.1, 3)),
    (("shift_y", 0.7, 9), ("autocontrast", 0.9, 1)),
)


def autoaugment(key: jax.Array, image: jax.Array) -> jax.Array:
    """Draws one pair from the policy, and applies each operation with its own probability."""
    pair_key, chance_key, sign_key = jax.random.split(key, 3)
    pair = jax.random.randint(pair_key, (), 0, len(POLICY))
    draws, signs = jax.random.uniform(chance_key, (2,)), jax.random.rademacher(sign_key, (2,))
    pixels = image.astype(jnp.int32)
    for place, column in enumerate(zip(*POLICY, strict=True)):
        names, chances, levels = zip(*column, strict=True)
        used, branches = np.unique(names, return_inverse=True)  # a batch computes every branch
        strength = signs[place] * jnp.array(levels)[pair] / _TOP_LEVEL
        choices = [_OPERATIONS[name] for name in used]
        changed = jax.lax.switch(jnp.array(branches)[pair], choices, pixels, strength)
        pixels = jnp.where(draws[place] < jnp.array(chances)[pair], changed, pixels)
    return pixels.astype(jnp.uint8)
