"""Backbones whose layers declare no channel space: a plugin's plain module, and the ViT."""

import dataclasses
import functools
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
import pytest
from tiny import random_images, tiny_config
from tiny_vit import reference_features, write_encoder

import aspil_jax
from aspil_jax import extend
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import METHODS
from aspil_jax.models.backbones import BACKBONES
from aspil_jax.models.backbones.pretrained import overlaid
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import fresh_variables, variable_declarations
from aspil_jax.storage.workdir import Workdir

SHORT = {"data__task_sizes": (2, 3), "data__augment": "none"}


class Stock(nn.Module):
    features: int = 32
    dropout: float = 0.1

    @nn.compact
    def __call__(self, x, train):
        x = nn.relu(nn.BatchNorm(not train, momentum=0.8)(nn.Conv(8, (3, 3))(x)))
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.relu(nn.Dense(self.features)(x.reshape(x.shape[0], -1)))


class Mixed(extend.Backbone):
    @nn.compact
    def __call__(self, x, mode):
        first = self.stem_map(x, mode, "first")
        return [first, extend.FeatureMap(nn.Conv(32, (3, 3), 2)(first.values), None)]


@pytest.fixture(autouse=True)
def _backbones():
    with mock.patch.dict(BACKBONES):
        extend.add_backbone("stock", Stock)
        extend.add_backbone("mixed", Mixed)
        yield


@pytest.mark.parametrize("given", [Stock(5), functools.partial(Stock, 5)], ids=["made", "partial"])
def test_a_plain_module_gets_its_own_initial_values_at_the_real_image_size(given):
    extend.add_backbone("five", given)
    network = Network(Architecture("five", 8, "plain", "linear", 2, image_size=(6, 10)))
    variables = fresh_variables(network, jax.random.key(0))
    own = variables["params"]["backbone"]["module"]
    assert own["Dense_0"]["kernel"].shape == (6 * 10 * 8, 5)
    assert own["Dense_0"]["kernel"].std() == pytest.approx(480**-0.5, rel=0.1)
    assert (own["BatchNorm_0"]["scale"] == 1).all()


def test_a_module_that_gives_tokens_is_told_what_to_give():
    extend.add_backbone("tokens", nn.Sequential([lambda x: x[:, 0]]))
    with pytest.raises(aspil_jax.InputError, match=r"gives the shape \(8, 3\)"):
        variable_declarations(Network(Architecture("tokens", 8, "plain", "linear", 2)))


@pytest.mark.parametrize(
    ("backbone", "method"), [("stock", "aspil"), ("vit", "aspil"), ("mixed", "split_and_bridge")]
)
def test_isolation_says_that_it_needs_channel_spaces(backbone, method, tmp_path):
    with pytest.raises(aspil_jax.InputError, match=f"channel spaces.*backbone {backbone}"):
        aspil_jax.train(tiny_config(model__backbone=backbone, method=method), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* is idle")
@pytest.mark.parametrize(("backbone", "method"), [("stock", "icarl"), ("mixed", "aspil")])
def test_stock_layers_learn_and_every_command_takes_them(backbone, method, tmp_path, cli):
    changes = {"aspil__isolation": False, "aspil__head_epochs": 0, "aspil__fusion": "none"}
    config = tiny_config(model__backbone=backbone, method=method, **SHORT, **changes)
    config.aspil.head, config.aspil.rate, config.icarl.rate = "linear", 0.02, 0.02
    assert aspil_jax.train(config, tmp_path / "run")["final_accuracy"] > 70
    model, images = aspil_jax.load(tmp_path / "run"), random_images(3)
    model.export(file := tmp_path / "model.jax")
    exported = jax.export.deserialize(bytearray(file.read_bytes())).call(images)
    np.testing.assert_allclose(exported["probabilities"], model.predict_proba(images), atol=1e-3)
    if method == "aspil":
        assert cli("report", tmp_path / "run", f"--out={tmp_path / 'report'}")[0] == 0


def test_a_pretrained_vit_backbone_starts_with_the_encoders_features(tmp_path):
    folder, images = write_encoder(tmp_path / "vit-b16-21k"), random_images(3)
    plan = make_plan(tiny_config(method="replay", model__backbone="vit", model__pretrained=folder))
    network = Network(plan.method.architecture)
    variables = overlaid(fresh_variables(network, jax.random.key(0)), plan.pretrained)
    features, _ = jax.jit(lambda x: network.apply(variables, x, Mode()))(images)
    expected = [reference_features(image, mean=0, deviation=1) for image in images]
    np.testing.assert_allclose(features, expected, atol=1e-3)


def last_block_and_head(path):
    return "block2" in path or path[0] == "head"


def declare_partly_trained(trains, config):
    method = extend.one_stage(config, 0.01)
    stage = dataclasses.replace(method.first_task[0], trains=trains, optimiser="adamw")
    return dataclasses.replace(method, first_task=(stage,), later_tasks=(stage,))


@pytest.mark.slow
@mock.patch.dict(METHODS, replay=functools.partial(declare_partly_trained, last_block_and_head))
def test_a_stage_trains_its_chosen_parameters_alone(tmp_path):
    vit = {"model__backbone": "vit", "model__pretrained": write_encoder(tmp_path / "vit")}
    config = tiny_config(method="replay", **SHORT, **vit)
    assert aspil_jax.train(config, tmp_path / "run")["final_accuracy"] > 70
    learned = Workdir(tmp_path / "run").snapshot().variables
    started = overlaid(learned, make_plan(config).pretrained)
    is_same = jax.tree.map(np.array_equal, *(v["params"]["backbone"] for v in (learned, started)))
    assert [name for name, part in is_same["vit"].items() if not jax.tree.all(part)] == ["block2"]


@mock.patch.dict(METHODS, replay=functools.partial(declare_partly_trained, lambda path: False))
def test_a_stage_that_chooses_no_parameter_is_refused():
    with pytest.raises(aspil_jax.InputError, match="trains none"):
        make_plan(tiny_config(method="replay"))
