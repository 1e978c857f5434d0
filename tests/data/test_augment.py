import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from tiny import tiny_config

from aspil_jax.data.augment import autoaugment
from aspil_jax.data.augment import image_operations as ours
from aspil_jax.data.augment.pipelines import AUGMENTATIONS, WITHOUT_FLIPS, cutout
from aspil_jax.learners.plan import make_plan

GREY = (128, 128, 128)
_random = np.random.default_rng(0)
IMAGES = [
    _random.integers(0, 256, (32, 32, 3), np.uint8),
    _random.normal((60, 120, 200), 15, (28, 45, 3)).clip(0, 255).astype(np.uint8),
    np.full((32, 32, 3), (0, 90, 255), np.uint8),
    _random.integers(0, 256, (8, 8, 3), np.uint8),
]


def moved(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY)


def enhanced(kind):
    return lambda image, factor: kind(image).enhance(factor)


FACTORS = [(0.1,), (1.0,), (1.9,)]
IN_PILLOW = {
    "invert": (ImageOps.invert, [()]),
    "equalize": (ImageOps.equalize, [()]),
    "autocontrast": (ImageOps.autocontrast, [()]),
    "solarize": (ImageOps.solarize, [(0,), (113.8,), (256,)]),
    "posterize": (ImageOps.posterize, [(4,), (8,)]),
    "brightness": (enhanced(ImageEnhance.Brightness), FACTORS),
    "colour": (enhanced(ImageEnhance.Color), FACTORS),
    "contrast": (enhanced(ImageEnhance.Contrast), FACTORS),
    "sharpness": (enhanced(ImageEnhance.Sharpness), FACTORS),
    "rotate": (lambda image, degrees: image.rotate(degrees, fillcolor=GREY), [(-30,), (6.7,)]),
    "shear_y": (lambda image, slope: moved(image, 1, 0, 0, slope, 1, 0), [(-0.27,), (0.23,)]),
    "translate": (
        lambda image, up, left: moved(image, 1, 0, left * image.width, 0, 1, up * image.height),
        [(0.45, 0), (-0.16, 0), (0, -0.41)],
    ),
}
ROUNDED = ("autocontrast", "brightness", "colour", "contrast", "sharpness")


@pytest.mark.parametrize("name", IN_PILLOW)
def test_an_image_operation_gives_pillows_pixels(name):
    pillow, amounts = IN_PILLOW[name]
    operation = jax.jit(getattr(ours, name))
    for image in IMAGES:
        for amount in amounts:
            errors = abs(
                np.asarray(operation(image.astype(np.int32), *amount))
                - np.asarray(pillow(Image.fromarray(image), *amount))
            )
            if name == "rotate":  # Pillow's fixed-point places may fall on a neighbour
                assert errors.any(2).mean() < 0.005
            else:
                assert errors.max() <= (name in ROUNDED)


def draws(augmentation, image, count):
    keys = jax.random.split(jax.random.key(0), count)
    return np.asarray(jax.jit(jax.vmap(augmentation, (0, None)))(keys, image))


def test_autoaugment_draws_a_pair_and_applies_each_operation_by_its_chance(monkeypatch):
    policy = (
        (("invert", 0.5, 0), ("brightness", 1.0, 5)),
        (("posterize", 1.0, 9), ("solarize", 0.0, 9)),
    )
    monkeypatch.setattr(autoaugment, "POLICY", policy)
    pixels = draws(autoaugment.autoaugment, np.full((3, 3, 3), 101, np.uint8), 2000)[:, 0, 0, 0]
    shares = {value: count / 2000 for value, count in collections.Counter(pixels.tolist()).items()}
    # 101 or its inverse 154, times 0.5 or 1.5; or the top four bits of 101.
    assert shares == pytest.approx(
        {50: 1 / 8, 151: 1 / 8, 77: 1 / 8, 231: 1 / 8, 96: 0.5}, abs=0.03
    )


def test_cutout_blacks_out_a_square_of_half_the_side_that_may_cross_the_edge():
    holes = draws(cutout, np.full((32, 32, 3), 9, np.uint8), 500) == 0
    heights, widths = holes.any((2, 3)).sum(1), holes.any((1, 3)).sum(1)
    assert set(heights) == set(widths) == set(range(8, 17))
    assert (holes.sum((1, 2, 3)) == 3 * heights * widths).all()


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmentation_keeps_the_shape_and_the_type(name):
    augmented = draws(AUGMENTATIONS[name], IMAGES[1], 8)
    assert (augmented.shape[1:], augmented.dtype) == (IMAGES[1].shape, jnp.uint8)
    assert (augmented == augmented[0]).all() == (name == "none")


@pytest.mark.parametrize("name", ["basic", "photo", "cutout"])
def test_without_flips_left_stays_left(name):
    ramp = np.broadcast_to(np.uint8(100 + 8 * np.arange(8))[:, None], (8, 8, 3))

    def mirrored(augmentations):
        left, right = draws(augmentations[name], ramp, 40)[:, 4, [3, 4], 0].T
        return ((left > right) & (right > 0)).any()

    assert (mirrored(AUGMENTATIONS), mirrored(WITHOUT_FLIPS)) == (True, False)


def test_data_flip_reaches_the_step():
    for flip, augmentations in ((True, AUGMENTATIONS), (False, WITHOUT_FLIPS)):
        plan = make_plan(tiny_config(method="replay", data__flip=flip))
        assert plan.setup.augmentation is augmentations["basic"]
