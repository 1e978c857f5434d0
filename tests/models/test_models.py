import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
from tiny import random_images

from aspil_jax.models.backbones.base import STEMS
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.gbf import (
    FUSION_NORMS,
    AuxiliaryLevels,
    GatedFusion,
    pooled_levels,
)
from aspil_jax.models.head import HEADS, DenseHead
from aspil_jax.models.kernels.convolution import convolve, max_pool, stock_convolve
from aspil_jax.models.layers import BatchNorm, Mode
from aspil_jax.models.network import Architecture, AuxiliaryBranch, Network
from aspil_jax.models.slm import SelfLearningMask
from aspil_jax.models.variables import (
    fresh_variables,
    parameters_without_head,
    variable_declarations,
)

SMALL = Architecture("resnet10", 8, "plain", "l2", capacity=4, slm=True, gbf=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def shaken(module):
    """Variables with nothing at zero, so that every path through the module counts."""
    random = np.random.default_rng(0)
    variables = fresh_variables(module, jax.random.key(0))
    return jax.tree.map(lambda v: v + random.uniform(0, 0.02, v.shape).astype(v.dtype), variables)


@pytest.mark.parametrize(
    ("size", "stride", "side", "channels"),
    [
        *[(3, 1, 9, 5), (3, 2, 11, 5), (3, 2, 12, 5), (3, 2, 4, 5), (1, 2, 7, 5), (7, 2, 10, 3)],
        *[(3, 1, 1, 5), (3, 1, 2, 5), (3, 1, 7, 5), (3, 1, 12, 64)],  # Winograd
    ],
)
def test_convolution_and_its_gradients_match_the_stock_ones(size, stride, side, channels):
    x, kernel = noise(2, side, side + 1, channels), noise(size, size, channels, 6)

    def with_gradients(function):
        y, backward = jax.vjp(lambda x, kernel: function(x, kernel, stride), x, kernel)
        return y, *backward(noise(*y.shape, seed=1))

    ours, stock = (jax.jit(with_gradients, static_argnums=0)(f) for f in (convolve, stock_convolve))
    for got, expected in zip(ours, stock, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4 * expected.std())


def test_pooling_and_its_gradient_match_the_stock_ones():
    def with_gradient(pool):
        y, backward = jax.vjp(lambda x: pool(nn.relu(x)), noise(2, 9, 10, 3))
        return y, *backward(noise(*y.shape, seed=1))

    ours, stock = (
        jax.jit(with_gradient, static_argnums=0)(pool)
        for pool in (max_pool, lambda x: nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))))
    )
    for got, expected in zip(ours, stock, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_resnet18_has_its_known_size_and_slm_and_gbf_add_under_15_percent():
    def size(architecture):
        layout = variable_declarations(Network(architecture))["params"]
        return parameters_without_head(jax.tree.map(lambda d: np.empty(d.shape, bool), layout))

    plain = Architecture("resnet18", 64, "imagenet", "linear", capacity=1000)
    assert size(plain) == 11_689_512 - 513_000  # the ImageNet model, less its head
    assert 1.05 < size(dataclasses.replace(plain, slm=True, gbf=True)) / size(plain) < 1.15


@pytest.mark.parametrize("stem", STEMS)
def test_every_stem_takes_an_odd_image_size(stem):
    network = Network(dataclasses.replace(SMALL, stem=stem, slm_context=False))
    output = jax.eval_shape(
        lambda v: network.apply(v, random_images(2, side=84), Mode()), shaken(network)
    )
    assert (output.features.shape, output.logits.shape) == ((2, 64), (2, 4))


def test_batch_norm_keeps_running_statistics_for_frozen_channels_only():
    x = FeatureMap(np.array([[1, 1], [5, 5]], np.float32).reshape(2, 1, 1, 2), "s")
    variables = {
        "params": {"gamma": np.full(2, 2.0), "beta": np.ones(2)},
        "batch_stats": {"mean": np.zeros(2), "variance": np.ones(2)},
    }
    mode = Mode(train=True, frozen={"s": np.array([True, False])})
    y, changed = BatchNorm().apply(variables, x, mode, mutable="batch_stats")
    np.testing.assert_allclose(y.reshape(2, 2), [[3, -1], [11, 3]], atol=1e-4)
    np.testing.assert_allclose(changed["batch_stats"]["mean"], [0, 0.3])
    np.testing.assert_allclose(changed["batch_stats"]["variance"], [1, 1.3])


def randomised_params(module, *inputs):
    """The module's variables, with random parameters and unit statistics."""
    shapes = jax.eval_shape(lambda: nn.unbox(module.init(jax.random.key(0), *inputs)))
    random = np.random.default_rng(1)
    params = jax.tree.map(lambda s: random.normal(0, 0.3, s.shape), shapes["params"])
    statistics = jax.tree.map(lambda s: np.ones(s.shape), shapes.get("batch_stats", {}))
    return {"params": params, "batch_stats": statistics}


def dense(x, layer):
    return x @ layer["kernel"][0, 0] + layer.get("bias", 0)


def test_slm_follows_its_equation():
    stored_threshold, unit = 0.625, 0.32
    x, module = noise(2, 3, 3, 8), SelfLearningMask(8, "out")
    variables = randomised_params(module, FeatureMap(x, "in"))
    p = variables["params"]
    p["threshold"], context = np.full(8, stored_threshold), p["context"]
    attention = np.exp(dense(x, context["attention"]))
    pooled = (x * attention).sum((1, 2), keepdims=True) / attention.sum((1, 2), keepdims=True)
    h = dense(pooled, context["squeeze"])
    h = (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)
    h = np.maximum(h * context["norm"]["scale"] + context["norm"]["bias"], 0)
    f1 = unit * dense(x + dense(h, context["expand"]), p["f1"])
    expected = sigmoid(50 * (sigmoid(f1) - 0.55))
    mask = jax.jit(lambda v: module.apply(v, FeatureMap(x, "in")))(variables)
    np.testing.assert_allclose(mask, expected, atol=1e-4)


def test_gbf_follows_its_equation():
    fusion, origin, unit = GatedFusion(), 1, 1 / 16
    levels = [FeatureMap(noise(2, side, side, 4, seed=side), "s") for side in (8, 4, 2, 1)]
    offered = AuxiliaryLevels([noise(2, 1, 1, 4, seed=seed) for seed in range(3)], 0.25)
    variables = randomised_params(fusion, levels, Mode(), offered)
    p, y = variables["params"], levels[-1].values

    def norm(x, layer):
        return (x - 1) * layer["gamma"] + layer["beta"]

    gathered = 0
    for i in (1, 2, 3):
        main = dense(levels[i - 1].values.mean((1, 2), keepdims=True), p[f"project{i}"])
        x = norm(0.75 * main + 0.25 * offered.projected[i - 1], p[f"norm{i}"])
        gathered += np.tanh(origin + dense(x, p[f"gate{i}"])) * x
    gate = sigmoid(dense(unit * y, p["gate"]))
    fused = y + gate * y + (1 - gate) * gathered
    expected = np.maximum(fused + norm(dense(fused, p["last"]["conv"]), p["last"]["norm"]), 0)

    @jax.jit
    def outputs(variables):
        output, sown = fusion.apply(variables, levels, Mode(), offered, mutable=FUSION_NORMS)
        return output.values, sown

    got, sown = outputs(variables)
    np.testing.assert_allclose(got, expected, atol=1e-4)
    norms = [np.linalg.norm(each, axis=-1).ravel() for each in ((1 - gate) * gathered, fused)]
    np.testing.assert_allclose(sown[FUSION_NORMS]["norms"][0].T, norms, atol=1e-4)


def test_levels_of_a_size_that_does_not_divide_are_averaged_in_windows():
    rows = np.arange(5, dtype=np.float32).reshape(1, 5, 1, 1)
    pooled = pooled_levels([FeatureMap(rows, "a"), FeatureMap(np.zeros((1, 2, 1, 1)), "b")])
    assert pooled[0].values.ravel().tolist() == [1.0, 3.5]


def test_slm_and_gbf_start_as_a_factor_apart_from_the_levels_that_gbf_gathers():
    full, plain = Network(SMALL), Network(dataclasses.replace(SMALL, slm=False, gbf=False))
    variables = fresh_variables(full, jax.random.key(0))
    for level in (1, 2, 3):
        variables["params"]["gbf"][f"norm{level}"]["gamma"] *= 0
    masked = jax.tree.map(np.copy, variables)
    for name, block in masked["params"]["backbone"].items():
        if name != "stem":
            block["second"]["norm"]["gamma"] *= sigmoid(1)
    with_both, without = (
        jax.jit(lambda v, n=network: n.apply(v, random_images(4), Mode()).features)(own)
        for network, own in ((full, variables), (plain, masked))
    )
    np.testing.assert_allclose(with_both, 1.5 * without, atol=1e-4)


@pytest.mark.slow
def test_auxiliary_branch_counts_only_above_a_weight_of_zero_and_takes_no_main_gradient():
    network, branch, images = Network(SMALL), AuxiliaryBranch(SMALL), random_images(2)
    main, auxiliary = shaken(network), shaken(branch)
    main["params"]["gbf"]["norm1"]["gamma"] += 5  # as if training had opened this level

    def logits(auxiliary, weight):
        _, projected = branch.apply(auxiliary, images, Mode())
        return network.apply(main, images, Mode(), AuxiliaryLevels(projected, weight)).logits

    alone = jax.jit(lambda main: network.apply(main, images, Mode()).logits)(main)
    fused = jax.jit(logits)
    np.testing.assert_allclose(fused(auxiliary, 0.0), alone, atol=1e-6)
    assert np.abs(fused(auxiliary, 0.5) - alone).max() > 1e-4
    gradient = jax.jit(jax.grad(lambda v: logits(v, 0.5).sum()))(auxiliary)["params"]
    assert gradient["bridge1"]["kernel"].any()
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient["backbone"]))


@pytest.mark.parametrize(("kind", "expected"), [("linear", 7), ("l2", 2.2), ("cosine", 6)])
def test_heads(kind, expected):
    params = {"kernel": np.array([[2.0], [0.0]]), "bias": np.ones(1), "scale": np.array(10.0)}
    logits = DenseHead(1, HEADS[kind]).apply({"params": params}, np.array([[3.0, 4.0]]), None)
    assert logits.item() == pytest.approx(expected)
