"""The translation into ONNX, on each kind of backbone."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from tiny import random_images

from aspil_jax import InputError
from aspil_jax.data.pixels import Reading, decode
from aspil_jax.inference.onnx.model import onnx_model
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import variable_declarations


def assert_translates(function, side):
    model = onnx_model(lambda x: {"logits": function(x)}, Reading((side, side, 3)), ["a"])
    onnx.checker.check_model(model, full_check=True)
    session, images = (
        onnxruntime.InferenceSession(model.SerializeToString()),
        random_images(3, side),
    )
    expected = np.asarray(jax.jit(function)(images))
    assert expected.std(0).min() > 1e-4  # the images matter
    for count in (1, 3):
        (y,) = session.run(["logits"], {"images": images[:count]})
        np.testing.assert_allclose(y, expected[:count], atol=1e-3, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("stock_convolutions")
@pytest.mark.parametrize(
    ("backbone", "stem", "side", "head"),
    [
        ("resnet10", "imagenet", 44, "cosine"),
        ("vgg16", "plain", 32, "l2"),
        ("resnet9", "plain", 11, "regions"),
        ("vit", "plain", 9, "linear"),
    ],
)
def test_each_family_of_backbones_with_slm_and_gbf(backbone, stem, side, head):
    parts = {"slm": True, "gbf": True}
    network = Network(Architecture(backbone, 8, stem, head, 3, image_size=(side, side), **parts))
    random = np.random.default_rng(0)
    variables = jax.tree.map(
        lambda one: np.float32(random.normal(one.mean, one.deviation or 0.2, one.shape)),
        variable_declarations(network),
    )
    assert_translates(lambda images: network.apply(variables, images, Mode()).logits, side)


class ManyLayers(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.silu(nn.GroupNorm(2)(nn.Conv(6, (3, 2), 2, kernel_dilation=1)(x / 255)))
        x = nn.max_pool(nn.Conv(6, (3, 3), feature_group_count=6)(x), (3, 3), (2, 2), "SAME")
        x = nn.avg_pool(nn.gelu(x), (2, 2), padding="SAME")
        x = nn.MultiHeadDotProductAttention(2)(x.reshape(x.shape[0], -1, 6))
        left, right = jnp.split(nn.leaky_relu(x[:, np.array([0, 2])]), 2, -1)
        return jnp.stack([nn.elu(left), nn.softplus(right)], 1).mean((2, 3))


@pytest.mark.slow
def test_stock_flax_layers():
    variables = jax.jit(ManyLayers().init)(jax.random.key(0), random_images(1))
    assert_translates(lambda images: ManyLayers().apply(variables, images), 8)


def test_a_primitive_with_no_translation_is_named():
    with pytest.raises(InputError, match=r"JAX's cumsum .*model\.jax"):
        assert_translates(lambda images: images.cumsum(1), 8)


def session_of(function, reading, int8=False):
    model = onnx_model(lambda x: {"logits": function(x)}, reading, ["a"], int8=int8)
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(content := model.SerializeToString()), len(content)


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
@pytest.mark.parametrize("shape", [(16, 16, 3), (12, 21, 3)])
def test_photos_of_any_size_get_the_pixels_that_the_model_was_taught_with(fit, shape):
    random, reading = np.random.default_rng(0), Reading(shape, fit)
    session, _ = session_of(lambda images: images, reading)
    image = random.integers(256, size=(1, *shape), dtype=np.uint8)
    for size in [shape[:2], (1, 1), (5, 9), (16, 31), (2, 90), (64, 10), (301, 200), (48, 48)]:
        # Pillow's versions resize the axes in either order, which matters if one clips.
        photos = random.integers(50, 206, size=(2, *size, 3), dtype=np.uint8)
        (found,) = session.run(["logits"], {"images": image, "photos": photos})
        expected = [*image, *(decode(photo, reading).pixels for photo in photos)]
        errors = np.int32(found) - expected
        assert (abs(errors).max() <= 2, abs(errors.mean()) < 0.1) == (True, True), size


@pytest.mark.parametrize(
    ("outputs", "is_convolution", "size", "error"),
    [(500, 0, 0.52, 4e-4), (1000, 0, 0.32, 3e-3), (1000, 1, 0.32, 3e-3), (22000, 0, 0.26, 8e-3)],
)
def test_int8_weights_are_small_and_close_at_every_scale(outputs, is_convolution, size, error):
    random = np.random.default_rng(0)
    scales = np.float32(10 ** random.uniform(-9, -3, outputs))
    kernel = np.float32(random.normal(size=(8, 8, 3, outputs))) * scales
    kernel[..., 0] = 0

    def function(images):
        x, numbers = images - jnp.float32(128), ("NHWC", "HWIO", "NHWC")
        if is_convolution:
            return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", None, None, numbers)
        return x.reshape(x.shape[0], 192) @ kernel.reshape(192, -1)

    (exact, whole), (rounded, small) = (session_of(function, Reading((8, 8, 3)), q) for q in (0, 1))
    a, b = (one.run(["logits"], {"images": random_images(4)})[0] for one in (exact, rounded))
    assert small < size * whole
    assert np.linalg.norm((a - b) / scales) < error * np.linalg.norm(a / scales)
