"""Each backbone's size, and that isolation and compaction follow from its declared spaces."""

import types

import flax.linen as nn
import jax
import numpy as np
import pytest
from tiny import random_images, second_task_stage, state_after, tiny_config

from aspil_jax.incremental import regions
from aspil_jax.learners.plan import make_plan
from aspil_jax.models.backbones.base import STEMS
from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.kernels.pooling import halved
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, AuxiliaryBranch, Network
from aspil_jax.models.variables import (
    fresh_variables,
    parameters_without_head,
    variable_declarations,
)

ADDED = ("resnet32", "resnet34", "resnet50", "vgg16")
RESNET9 = ("resnet9", "plain")


@pytest.mark.parametrize(
    ("backbone", "width", "stem", "expected"),
    [
        # torchvision's counts, less the classifier; VGG's convolutions have no bias here.
        ("resnet34", 64, "imagenet", 21_797_672 - 513_000),
        ("resnet50", 64, "imagenet", 25_557_032 - 2_049_000),
        ("vgg16", 64, "plain", 138_365_992 - 123_642_856 - 4_224),
        # He et al.'s CIFAR network of 0.46 million, and two 1x1 shortcuts.
        ("resnet32", 16, "plain", 463_504 + 576 + 2_176),
    ],
)
def test_a_backbone_has_its_published_size(backbone, width, stem, expected):
    layout = variable_declarations(
        Network(Architecture(backbone, width, stem, "linear", capacity=2))
    )
    shapes = jax.tree.map(lambda declared: np.empty(declared.shape, bool), layout["params"])
    assert parameters_without_head(shapes) == expected


@pytest.mark.parametrize(("backbone", "stem"), [*zip(ADDED, reversed(STEMS), strict=True), RESNET9])
def test_the_auxiliary_branch_fits_the_main_one_on_an_image_of_any_size(backbone, stem):
    architecture = Architecture(backbone, 9, stem, "l2", capacity=3, slm=True, gbf=True)
    main, auxiliary = Network(architecture), AuxiliaryBranch(architecture)
    variables = [fresh_variables(module, jax.random.key(0)) for module in (main, auxiliary)]

    def fused(images):
        _, offered = auxiliary.apply(variables[1], images, Mode())
        return main.apply(variables[0], images, Mode(), AuxiliaryLevels(offered, 0.5)).logits

    assert jax.eval_shape(fused, np.zeros((2, 45, 84, 3), np.uint8)).shape == (2, 3)


@pytest.mark.parametrize(("backbone", "stem"), [*zip(ADDED, STEMS, strict=True), RESNET9])
@pytest.mark.usefixtures("stock_convolutions")
@pytest.mark.slow
def test_isolation_is_exact_and_compaction_changes_no_logit(backbone, stem):
    overrides = {"model__backbone": backbone, "model__stem": stem}
    plan, random = make_plan(tiny_config(**overrides)), np.random.default_rng(0)
    network = Network(plan.method.architecture)
    layout, variables = variable_declarations(network), fresh_variables(network, jax.random.key(0))
    spaces = regions.all_old(variables["params"], layout["params"])
    masks = {space: random.permutation(old.size) % 4 > 0 for space, old in spaces.items()}
    faded = jax.tree.map(  # with noise, so that nothing is still at its first value of zero
        lambda value, fades: np.float32((value + random.normal(0, 0.05, value.shape)) * ~fades),
        variables,
        regions.fading_masks(layout, masks),
    )
    memory = plan.curriculum.train.of_classes(0, 2).take(np.arange(50))
    snapshot = types.SimpleNamespace(variables=faded, regions=masks, memory=memory)
    end = state_after(*second_task_stage(snapshot, "isolate", **overrides), 3).main.variables

    forward = jax.jit(lambda variables: network.apply(variables, random_images(4), Mode()))
    before, after, narrow = map(forward, (faded, end, regions.compact(faded, layout, masks)))
    old = masks[layout["params"]["head"]["kernel"].reads]
    np.testing.assert_array_equal(after.features[:, old], before.features[:, old])
    assert np.ptp(before.features[:, old], axis=0).any()
    assert after.features[:, ~old].any()
    assert not before.features[:, ~old].any()
    np.testing.assert_allclose(narrow.logits, before.logits, atol=1e-5)
    assert narrow.features.shape[1] == old.sum()


def test_halving_has_the_values_and_gradients_of_max_pooling_on_any_side():
    x, weights = np.random.default_rng(0).normal(size=(2, 2, 5, 6, 3)).astype(np.float32)

    def with_gradient(pool):
        return jax.value_and_grad(lambda x: (pool(x) * weights[:, :3, :3]).sum())(x)

    expected = with_gradient(lambda x: nn.max_pool(x, (2, 2), (2, 2), "SAME"))
    jax.tree.map(np.testing.assert_allclose, with_gradient(halved), expected)
