"""What a plugin needs to grow a network, freeze part of it and give it a head."""

import dataclasses
import functools
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
import pytest
from baselines import branch_features, config_of

import aspil_jax
from aspil_jax import extend
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import METHODS
from aspil_jax.models.backbones import BACKBONES
from aspil_jax.models.growth import carried_over
from aspil_jax.models.head import HEADS
from aspil_jax.models.network import Network, parameter_declarations
from aspil_jax.models.variables import fresh_variables
from aspil_jax.storage.workdir import Workdir

SHORT = {"data__task_sizes": (2, 3), "train__epochs": 12}


class StockLayers(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        for name in ("stem", "last"):
            x = nn.Conv(16, (3, 3), name=f"{name}_conv")(x)
            x = nn.relu(nn.BatchNorm(not train, momentum=0.8, name=name)(x))
        return x


class StockNorms(extend.Backbone):
    @nn.compact
    def __call__(self, x, mode):
        first = nn.BatchNorm(not mode.train, name="stem")(nn.Conv(8, (3, 3))(x.values))
        last = nn.BatchNorm(name="last")(nn.Conv(8, (3, 3))(first), not mode.train)
        return [extend.FeatureMap(values, None) for values in (first, last)]

    @nn.compact
    def last_level(self, x, mode):
        return x._replace(values=nn.Conv(8, (3, 3))(x.values))  # as Conv_0, the stem's name


class Hidden(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, features):
        return nn.Dense(self.classes)(nn.relu(nn.Dense(7)(features)))


@pytest.fixture(autouse=True)
def _plugin():
    with mock.patch.dict(BACKBONES), mock.patch.dict(HEADS), mock.patch.dict(METHODS):
        extend.add_backbone("stock_layers", StockLayers)
        extend.add_backbone("stock_norms", StockNorms)
        extend.add_head("pairs", lambda classes, name: nn.Dense(2 * classes, name=name))
        extend.add_head("hidden", Hidden)
        yield


def declare_replay(grow=None, **options):
    def declare(config):
        return dataclasses.replace(extend.one_stage(config, 0.1, **options), grow=grow)

    METHODS["replay"] = declare


def all_but_the_stem(path):
    return "stem" not in path


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["two_layers", "stock_layers", "stock_norms"])
def test_a_frozen_layer_keeps_its_statistics_and_the_others_do_not(tmp_path, backbone):
    declare_replay(trains=all_but_the_stem)
    aspil_jax.train(config_of("replay", model__backbone=backbone, **SHORT), tmp_path)
    first, second = (Workdir(tmp_path).snapshot(task).variables["batch_stats"] for task in (1, 2))
    is_same = jax.tree.map(np.array_equal, first, second)["backbone"]
    layers = is_same.get("module", is_same)
    assert [set(jax.tree.leaves(layers[name])) for name in ("stem", "last")] == [{True}, {False}]


def the_old_network(outcome):
    return outcome.teacher


def run_once(variables, images, network):
    return network(variables, images)


@pytest.mark.slow
def test_a_plain_module_grows_branches_of_its_own_under_any_teacher(tmp_path):
    declare_replay(
        extend.with_one_more_branch,
        terms=(extend.CrossEntropy(), extend.Distillation()),
        scope=extend.Scope.NEWEST_BRANCH,
        teacher=extend.Teacher(the_old_network, run_once),
    )
    aspil_jax.train(config_of("replay", model__backbone="stock_layers", **SHORT), tmp_path)
    (first,), (kept, new) = (branch_features(Workdir(tmp_path).snapshot(task)) for task in (1, 2))
    np.testing.assert_array_equal(kept, first)
    assert not np.allclose(new, first)


def wider(architecture):
    return dataclasses.replace(architecture, width=architecture.width + 4)


@pytest.mark.slow
def test_a_network_that_widens_distils_from_the_narrower_one_and_keeps_its_means(tmp_path):
    declare_replay(wider, terms=(extend.CrossEntropy(), extend.Distillation()))
    plain = METHODS["replay"]
    METHODS["replay"] = lambda config: dataclasses.replace(plain(config), nearest_mean=True)
    results = aspil_jax.train(config_of("replay", **SHORT), tmp_path)
    assert [Workdir(tmp_path).snapshot(task).class_means.shape for task in (1, 2)] == [
        (2, 64),
        (5, 96),
    ]
    assert results["old_accuracy"][-1] > 70


def test_only_the_arriving_classes_and_the_added_channels_start_afresh():
    before = extend.Architecture("two_layers", 8, "plain", "cosine", capacity=3)
    after = dataclasses.replace(wider(before), capacity=4)
    ones, nines = (
        jax.tree.map(
            functools.partial(np.full_like, fill_value=value),
            fresh_variables(Network(architecture), jax.random.key(0)),
        )
        for architecture, value in ((before, 1), (after, 9))
    )
    params = carried_over(ones, before, nines, after, old_classes=2)["params"]
    assert params["head"]["kernel"].tolist() == [[1, 1, 9, 9]] * 64 + [[9] * 4] * 32
    assert params["head"]["scale"] == 1
    with pytest.raises(aspil_jax.InputError, match="does not have the layers"):
        carried_over(ones, after, nines, after, old_classes=2)
    assert params["backbone"]["stem"]["norm"]["gamma"].tolist() == [1] * 8 + [9] * 4


def test_a_plugins_head_shows_which_of_its_arrays_have_a_column_for_each_class():
    head = parameter_declarations(extend.Architecture("two_layers", 8, "plain", "hidden", 7))[
        "head"
    ]
    assert jax.tree.map(lambda declared: declared.by_class, head) == {
        "Dense_0": {"kernel": True, "bias": True},
        "Dense_1": {"kernel": False, "bias": False},
    }


def test_growth_that_cannot_work_is_refused_before_any_training():
    with pytest.raises(aspil_jax.InputError, match="has no `last_level`"):
        make_plan(config_of("memo", model__backbone="stock_layers"))
    with pytest.raises(aspil_jax.InputError, match="the names that they have"):
        make_plan(config_of("memo", model__backbone="stock_norms"))
    for options, cause in [
        ({"grow": wider, "scope": extend.Scope.FREE_REGION}, "cannot grow"),
        ({"tasks": range(2, 3)}, "no stage for task 3"),
        ({"head": "pairs"}, "one entry for each"),
    ]:
        declare_replay(**options)
        with pytest.raises(aspil_jax.InputError, match=cause):
            make_plan(config_of("replay"))
    with pytest.raises(aspil_jax.InputError, match="Choose another"):
        extend.add_head("linear", Hidden)
