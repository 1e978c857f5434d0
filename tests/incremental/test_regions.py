import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
from tiny import random_images, second_task_stage, state_after

from aspil_jax.incremental import regions
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.models.backbones.resnet import Block
from aspil_jax.models.channels import Declaration, FeatureMap
from aspil_jax.models.gbf import GatedFusion
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import (
    fresh_variables,
    parameters_without_head,
    variable_declarations,
)
from aspil_jax.storage.workdir import Workdir


def old_channels(gammas, ratio):
    """`gammas` is keyed by layer, whose first letter is its space."""
    params = {name: np.array(values, np.float32) for name, values in gammas.items()}
    layout = {name: Declaration((8,), name[0], is_gamma=True) for name in gammas}
    ranked = jax.jit(lambda params: regions.rank(params, layout, ratio))(params)
    return {space: np.flatnonzero(old).tolist() for space, old in ranked.items()}


def test_ranking_is_global_and_scores_a_shared_space_by_its_largest_magnitude():
    gammas = {
        "a1": [9, 8, 7, 0, 0, 0, 0, 0],
        "a2": [0, 0, 0, 1, 1, 1, -6, 5],
        "b1": [1, 2, 3, 4, 5.5, 0, 0, 4.5],
    }
    assert old_channels(gammas, 0.5) == {"a": [0, 1, 2, 6, 7], "b": [3, 4, 7]}


@pytest.mark.parametrize(("ratio", "strong", "weak"), [(0.5, 6, 2), (0.01, 2, 2), (0.99, 6, 6)])
def test_every_space_keeps_a_few_old_and_a_few_free_channels(ratio, strong, weak):
    old = old_channels({"a": np.arange(8) + 100, "b": np.arange(8)}, ratio)
    assert old == {"a": list(range(8 - strong, 8)), "b": list(range(8 - weak, 8))}


def test_equation_16():
    ratios = [regions.growing_old_ratio(task, 0.4, 0.8, tasks=4) for task in range(1, 6)]
    assert ratios == pytest.approx([0.4, 0.8 - 0.2 * 3**0.5, 0.6, 0.8, 0.8])


def test_revival_renews_only_the_free_channels():
    layout = {"g": Declaration((4,), "s", is_gamma=True), "k": Declaration((1, 4), "s")}
    variables = {"g": np.array([1.0, -2, 9, 0]), "k": np.ones((1, 4))}
    fresh = {"g": np.ones(4), "k": np.full((1, 4), 7.0)}
    masks = {"s": np.array([True, True, True, False])}
    result = regions.revive(variables, fresh, layout, masks)
    assert result["g"].tolist() == [1, -2, 9, 2]
    assert result["k"].tolist() == [[1, 1, 1, 7]]


@pytest.mark.parametrize(
    ("old", "revived"), [([1e-5, 1e-5, -0.6], 0.6), ([1e-5, 0, 1e-5], 0.1), ([0.1, 0.1, 9], 0.1)]
)
def test_dead_old_channels_do_not_drag_the_revived_ones_down(old, revived):
    layout, masks = {"g": Declaration((4,), "s", is_gamma=True)}, {"s": np.arange(4) < 3}
    variables = {"g": np.array([*old, 0])}
    result = regions.revive(variables, {"g": np.ones(4)}, layout, masks)
    assert result["g"].tolist() == pytest.approx([*old, revived])


def test_ranking_by_use_frees_a_channel_that_nothing_reads_however_large_its_gamma():
    layout = {
        "beta": Declaration((8,), "s", fades=True),
        "gamma": Declaration((8,), "s", is_gamma=True, fades=True),
        "reader": Declaration((8, 1), reads="s"),
    }
    gamma, reader = np.array([9.0, 9, 8, 8, 1, 1, 1, 1]), np.array([0, 0, 0.1, 0.1, 1, 2, 3, 4])
    params = {"beta": np.ones(8), "gamma": gamma, "reader": reader[:, None]}
    gradients = jax.grad(lambda p: ((2 * p["gamma"] + p["beta"]) @ p["reader"]).sum())(params)
    costs = regions.fading_costs(params, gradients, layout)
    np.testing.assert_allclose(costs["s"], ((2 * gamma + 1) * reader) ** 2, rtol=1e-5)
    assert np.flatnonzero(regions.rank(params, layout, 0.5, costs)["s"]).tolist() == [4, 5, 6, 7]
    assert np.flatnonzero(regions.rank(params, layout, 0.5)["s"]).tolist() == [0, 1, 2, 3]


def test_the_cut_spares_only_what_free_channels_read_of_each_other():
    layout = {"conv": Declaration((2, 2), "s", "s"), "head": Declaration((2, 2), reads="s")}
    variables = dict.fromkeys(layout, np.ones((2, 2)))
    result = regions.cut(variables, layout, {"s": np.array([True, False])})
    assert result["conv"].tolist() == [[1, 1], [0, 1]]
    assert result["head"].tolist() == [[1, 1], [0, 0]]


def test_the_fade_also_spares_a_cosine_head_from_the_cut():
    network = Network(Architecture("resnet10", 8, "plain", "cosine", capacity=3))
    variables, layout = fresh_variables(network, jax.random.key(0)), variable_declarations(network)
    everything = regions.all_old(variables["params"], layout["params"])
    masks = {space: np.arange(old.size) % 2 == 0 for space, old in everything.items()}
    faded = jax.tree.map(
        np.multiply, variables, jax.tree.map(np.invert, regions.fading_masks(layout, masks))
    )
    logits = jax.jit(lambda variables: network.apply(variables, random_images(2), Mode()).logits)
    assert logits(faded).any()
    np.testing.assert_array_equal(logits(regions.cut(faded, layout, masks)), logits(faded))


@pytest.mark.parametrize("task", [1, 3])
def test_the_cut_changes_no_logit_after_the_fade(trained, task):
    snapshot = Workdir(trained("aspil")[0]).snapshot(task)
    layout = variable_declarations(Network(snapshot.architecture))
    assert np.concatenate(list(snapshot.regions.values())).mean() == pytest.approx(0.9, abs=0.01)

    def logits(masks):
        variables = regions.cut(snapshot.variables, layout, masks)
        return embedder_of(snapshot.architecture, variables)(random_images(16)).logits

    uncut = logits(regions.all_old(snapshot.variables["params"], layout["params"]))
    np.testing.assert_array_equal(logits(snapshot.regions), uncut)
    wrong_channels = {space: np.roll(old, 1) for space, old in snapshot.regions.items()}
    assert np.abs(logits(wrong_channels) - uncut).max() > 0.01


def test_a_large_job_drops_the_faded_channels_and_gets_the_same_answer(trained, monkeypatch):
    snapshot = Workdir(trained("aspil")[0]).snapshot()
    layout = variable_declarations(Network(snapshot.architecture))
    chex.assert_trees_all_equal(regions.live_channels(snapshot.variables, layout), snapshot.regions)
    narrow = regions.compact(snapshot.variables, layout, snapshot.regions)
    assert parameters_without_head(narrow["params"]) < 0.9 * snapshot.results["parameters"][-1]

    threshold = snapshot.variables["params"]["backbone"]["level4_block1"]["slm"]["threshold"]
    closed = np.arange(len(threshold)) % 2 == 0
    snapshot.variables["params"]["backbone"]["level4_block1"]["slm"]["threshold"] = (
        50.0 * closed - 25
    )
    embedder = embedder_of(snapshot.architecture, snapshot.variables)
    whole = embedder(random_images(4))
    assert whole.closed_shares[0, -1] == pytest.approx(closed[snapshot.regions["level4"]].mean())
    monkeypatch.setattr("aspil_jax.inference.embedder._WORK_WORTH_A_COMPILATION", 0)
    chex.assert_trees_all_close(embedder(random_images(4)), whole, atol=1e-4)


@pytest.fixture(scope="module")
def isolation(trained):
    """The first task's snapshot, and the variables at the start and the end of isolation."""
    snapshot = Workdir(trained("aspil")[0]).snapshot(1)
    assert snapshot.architecture.slm
    assert snapshot.architecture.gbf
    run, start = second_task_stage(snapshot, "isolate")
    return snapshot, start.main.variables, state_after(run, start, run.steps).main.variables


def test_isolation_moves_the_free_region_and_the_head_and_nothing_else(isolation):
    snapshot, start, end = isolation
    layout = variable_declarations(Network(snapshot.architecture))
    after_cut = regions.cut(snapshot.variables, layout, snapshot.regions)

    def check(path, declared, saved, before, after):
        name = jax.tree_util.keystr(path)
        if "head" in name:
            assert (after != before).any(), name
            return
        old = (
            snapshot.regions[declared.writes] if declared.writes else np.ones(after.shape[-1], bool)
        )
        np.testing.assert_array_equal(after[..., old], saved[..., old], err_msg=name)
        assert old.all() or (after[..., ~old] != before[..., ~old]).any(), name

    jax.tree.map_with_path(check, layout, after_cut, start, end)


def test_isolation_leaves_the_old_regions_activations_as_they_were(isolation):
    snapshot, _, end = isolation
    network = Network(snapshot.architecture)

    @jax.jit
    def activations(variables):
        """The output of every residual block, and of the fusion."""
        found = {}

        def record(method, args, kwargs, context):
            output = method(*args, **kwargs)
            if isinstance(context.module, Block | GatedFusion):
                assert isinstance(output, FeatureMap)
                found[context.module.name, output.space] = output.values
            return output

        with nn.intercept_methods(record):
            network.apply(variables, random_images(16), Mode())
        return found

    before, after = jax.device_get((activations(snapshot.variables), activations(end)))
    assert len(before) == 5
    for (name, space), values in before.items():
        old = snapshot.regions[space]
        np.testing.assert_array_equal(after[name, space][..., old], values[..., old], err_msg=name)
        assert not values[..., ~old].any()
        assert after[name, space][..., ~old].any()
