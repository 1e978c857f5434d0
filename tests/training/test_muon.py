"""Muon's step, and that isolation stays exact under it."""

import chex
import jax
import numpy as np
import pytest
from tiny import EVERY_OPTION, second_task_stage, state_after, tiny_config

from aspil_jax.incremental import regions
from aspil_jax.learners.plan import make_plan
from aspil_jax.models.network import Network
from aspil_jax.models.variables import variable_declarations
from aspil_jax.training.muon import orthogonalised
from aspil_jax.training.optimiser import muon, sgd, stage_optimiser
from aspil_jax.training.state import StageInputs

INPUTS = StageInputs(None, 1000, 0.1, None, None)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (8, 8)])
def test_singular_values_go_to_about_one_and_the_vectors_stay(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = np.float32(left * np.geomspace(1, 0.02, 8) @ right)
    in_their_basis = left.T @ orthogonalised(50 * matrix) @ right.T
    np.testing.assert_allclose(in_their_basis, 0.95 * np.eye(8), atol=0.3)
    np.testing.assert_allclose(in_their_basis, np.diag(np.diag(in_their_basis)), atol=1e-3)


def test_no_gradient_gives_no_step():
    assert not orthogonalised(np.zeros((4, 6), np.float32)).any()


def test_only_convolutions_step_otherwise_than_under_sgd():
    generator = np.random.default_rng(0)
    shapes = {"kernel": (3, 3, 2, 4), "gate": (1, 1, 4, 1), "head": (4, 3), "gamma": (4,)}
    params, gradients = (
        {name: generator.normal(size=shape).astype("float32") for name, shape in shapes.items()}
        for _ in range(2)
    )
    setup = make_plan(tiny_config(train__weight_decay=0.01, train__warmup_share=0)).setup
    ours, plain = (
        each.update(gradients, each.init(params), params)[0]
        for each in (muon(setup, INPUTS, 0), sgd(setup, INPUTS, 0))
    )
    direction = orthogonalised(gradients["kernel"].reshape(18, 4)).reshape(shapes["kernel"])
    expected = plain | {"kernel": -0.05 * direction - 0.005 * params["kernel"]}
    chex.assert_trees_all_close(ours, expected, atol=1e-5)


def test_aspil_learns_with_it_and_its_free_channels_fade_to_zero(muon_run):
    snapshot = muon_run.snapshot()
    assert min(snapshot.results["accuracy"]) > 80
    layout = variable_declarations(Network(snapshot.architecture))
    chex.assert_trees_all_equal(regions.live_channels(snapshot.variables, layout), snapshot.regions)


def test_isolation_leaves_the_old_filters_exactly_as_they_were(muon_run):
    snapshot = muon_run.snapshot(1)
    run, start = second_task_stage(snapshot, "isolate", **EVERY_OPTION, data__task_sizes=(2, 3))
    before, after = (
        state.main.variables["params"]["backbone"]["last"]["conv"]["kernel"]
        for state in (start, state_after(run, start, run.steps))
    )
    assert ((before == after).all((0, 1, 2)) == snapshot.regions["last"]).all()


def test_frozen_filters_take_no_part_of_the_free_ones_step(muon_run):
    snapshot, plan = muon_run.snapshot(1), make_plan(tiny_config(**EVERY_OPTION))
    params, old = snapshot.variables["params"], snapshot.regions["last"]
    optimiser = stage_optimiser(plan.setup, plan.method.later_tasks[0], INPUTS, 0, snapshot.regions)

    @jax.jit
    def step(old_gradient):
        gradients = jax.tree.map(lambda leaf: leaf, params)
        gradients["backbone"]["last"]["conv"]["kernel"] *= jax.numpy.where(old, old_gradient, 1)
        return optimiser.update(gradients, optimiser.init(params), params)[0]

    chex.assert_trees_all_equal(step(1.0), step(1000.0))
