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
from aspil_jax.inference.onnx.translation import translated
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import channel_layout


def assert_translates(function, side):
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), side, side, 3), np.uint8)
    model = translated(lambda x: {"y": function(x)}, batch, ["y"], {})
    onnx.checker.check_model(model, full_check=True)
    session, images = (
        onnxruntime.InferenceSession(model.SerializeToString()),
        random_images(3, side),
    )
    expected = np.asarray(jax.jit(function)(images))
    assert expected.std(0).min() > 1e-4  # the images matter
    for count in (1, 3):
        (y,) = session.run(None, {"images": images[:count]})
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
        channel_layout(network),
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
