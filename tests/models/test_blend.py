"""MobileNet, the default encoder that holds it, and each kind of encoder's map of evidence."""

import shutil

import jax
import numpy as np
import pytest
from lessons import MONDAY, ON_FEATURES, as_arrays, assert_onnx_agrees, unseen
from tiny import random_images
from tiny_mobilenet import reference_map, write_default_encoder, write_mobilenet
from tiny_vit import TIMM, reference_features, timm_tensors, write_encoder

import aspil_jax
from aspil_jax.inference.encoding import Encoding
from aspil_jax.models.encoders import mobilenet
from aspil_jax.models.encoders.encoder import RESNET18, Encoder, EncoderShape
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.network import Network
from aspil_jax.models.variables import variable_declarations


def unit(rows):
    rows = np.float32(rows).reshape(len(rows), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.slow
def test_the_mobilenets_map_is_timms_with_either_kind_of_kernel(tmp_path):
    params = load_encoder(str(write_mobilenet(tmp_path))).variables["params"]["mobilenet"]
    expected = reference_map(images := random_images(2, 90), {})
    assert expected.std(0).mean() > 1e-2  # the images matter
    own = jax.jit(lambda x: mobilenet.last_map(params, x))(images)
    with stock_kernels():
        stock = jax.jit(lambda x: mobilenet.last_map(params, x))(images)
    np.testing.assert_allclose([own, stock], [expected] * 2, atol=1e-4 * expected.max())


@pytest.mark.slow
def test_the_default_encoders_parts_and_their_weights_hold_still(tmp_path):
    encoder = load_encoder(str(write_default_encoder(tmp_path)))
    images = np.stack([np.full((8, 8, 3), (200, 10, 10), np.uint8), *random_images(3)])
    features = np.float32(Encoding(encoder, "float32").computed(images)[:, 0, 0])
    token, early, pairs, colours = np.split(features, [48, 96, 112], 1)
    np.testing.assert_allclose(token, unit(list(map(reference_features, images))), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(early, axis=1), 0.7, atol=1e-3)
    roots = np.sqrt(reference_map(images, {})[:, 0, 0])
    np.testing.assert_allclose(pairs, 0.6 * unit(roots[:, :16] - roots[:, 16:]), atol=2e-3)
    # Red / green is past the last bin, and blue / yellow is e^-0.99, between bins 1 and 2.
    expected = np.zeros((11, 11))
    expected[10, 1:3] = 0.35 * np.sqrt([0.3, 0.7])
    np.testing.assert_allclose(colours[0].reshape(11, 11), expected, atol=2e-3)


@pytest.mark.slow
def test_a_model_on_the_default_encoder_is_saved_and_exported(tmp_path):
    folder = write_default_encoder(tmp_path / "offline")
    aspil_jax.learn(tmp_path / "model", *as_arrays(MONDAY), encoder=folder, overrides=ON_FEATURES)
    shutil.rmtree(folder)
    images = as_arrays(unseen(MONDAY | {"new": (7, ())}))[0]
    assert_onnx_agrees(aspil_jax.load(tmp_path / "model"), images, tmp_path, 1e-2)


def test_a_folder_that_lacks_a_part_of_the_default_encoder_says_which(tmp_path):
    write_encoder(tmp_path / "dinov2-small")
    with pytest.raises(aspil_jax.InputError, match=r"lacks its folder .*mobilenetv4-small"):
        load_encoder(str(tmp_path))
    write_encoder(tmp_path / "mobilenetv4-small")
    with pytest.raises(aspil_jax.InputError, match="must hold the models that they are named for"):
        load_encoder(str(tmp_path))


def encoder_of(kind, folder):
    random = np.random.default_rng(0)
    if kind == "resnet18":
        variables = jax.tree.map(
            lambda one: np.float32(random.normal(one.mean, one.deviation, one.shape)),
            variable_declarations(Network(RESNET18)),
        )
        for kernel in (one for one in jax.tree.leaves(variables) if one.ndim == 4):
            kernel[len(kernel) // 2, len(kernel) // 2] *= 10  # as local as a trained network
            kernel /= 3
        return Encoder(EncoderShape(192, 512), variables)
    if kind == "mobilenet":
        return load_encoder(str(write_mobilenet(folder)))
    tensors = timm_tensors() | {"pos_embed": np.float32(random.normal(0, 0.1, (1, 37, 48)))}
    write_encoder(write_default_encoder(folder) / "dinov2-small", TIMM, tensors)
    return load_encoder(str(folder / "dinov2-small" if kind == "vit" else folder))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vit", "blend", "mobilenet", "resnet18"])
def test_the_evidence_points_at_the_region_that_decides(kind, tmp_path):
    encoding = Encoding(encoder_of(kind, tmp_path), "float32")
    third = (side := encoding.encoder.shape.side) // 3
    plain = np.uint8(random_images(1, side)[0] // 8 + 110)
    for row, column in [(0, 2), (2, 1)]:
        marked = plain.copy()
        inside = slice(third // 8, -(third // 8))
        marked[row * third :, column * third :][:third, :third][inside, inside] = (255, 0, 0)
        with_mark, without = unit(encoding.computed(np.stack([marked, plain])))
        evidence = encoding.evidence(marked, with_mark - without)
        peak = np.unravel_index(evidence.argmax(), evidence.shape)
        assert [int(3 * (at + 0.5) / len(evidence)) for at in peak] == [row, column]
