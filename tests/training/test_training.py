import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from tiny import (
    SGD_CONFIG,
    losses_at,
    outcome_of,
    output_of,
    python,
    random_images,
    second_task_stage,
    state_after,
    tiny_config,
)

import aspil_jax
from aspil_jax.incremental import regions
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods.aspil_branch import fused_branch
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import AuxiliaryBranch, Network
from aspil_jax.models.variables import fresh_variables, variable_declarations
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import parallel, schedules
from aspil_jax.training.batches import DeviceImages
from aspil_jax.training.channel_transforms import fade_channels
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.optimiser import stage_optimiser
from aspil_jax.training.state import StageInputs


def test_rate_is_divided_by_five_at_epochs_48_62_and_80():
    factors = [schedules.rate_factor(step, 100) for step in (0, 47, 48, 61, 62, 79, 80, 99)]
    assert factors == pytest.approx([1, 1, 0.2, 0.2, 0.04, 0.04, 0.008, 0.008])


@pytest.mark.parametrize(
    ("fusion", "weights"),
    [("sine", [0, 0.5, 0]), ("cosine", [0.5, 0.35355, 0]), ("quadratic", [0.5, 0.375, 0])],
)
def test_the_other_fusion_schedules_of_appendix_a(fusion, weights):
    got = [schedules.fusion_weight(step, 100, fusion) for step in (0, 50, 100)]
    assert got == pytest.approx(weights, abs=1e-5)
    assert fused_branch(fusion).leaves_at_percent == 100


def test_fusion_weight_falls_to_zero_just_as_the_auxiliary_branch_goes():
    weights = [schedules.fusion_weight(step, 100) for step in (0, 40, 80, 99)]
    assert weights == pytest.approx([0.5, 0.25, 0, 0])
    for steps in range(1, 30):
        gone = schedules.first_step_from(fused_branch("linear").leaves_at_percent, steps)
        assert schedules.fusion_weight(gone - 1, steps) > 0 == schedules.fusion_weight(gone, steps)


@pytest.mark.parametrize(
    ("steps", "expected"), [(1, [0]), (2, [0, 0]), (13, [9, 10, 11, 22 / 3, 11 / 3] + [0] * 8)]
)
def test_the_fade_reaches_exactly_zero_in_a_stage_of_any_length(steps, expected):
    params, history = jnp.array([8.0, 8.0]), []
    for step in range(steps):
        fading = jnp.array([step >= schedules.ranking_step(steps, fade=True), False])
        transform = fade_channels(fading, schedules.fade_steps_left(step, steps))
        params += transform.update(jnp.ones(2), optax.EmptyState(), params)[0]
        history.append(float(params[0]))
    assert history == pytest.approx(expected, rel=1e-6, abs=0)
    assert params[1] == 8 + steps


@pytest.mark.parametrize("decay_vectors", [True, False])
def test_what_l1_and_weight_decay_reach(decay_vectors):
    own = {"aspil__decay_vectors": decay_vectors}
    plan = make_plan(tiny_config(SGD_CONFIG, aspil__l1_weight=0.01, aspil__fade=False, **own))
    network = Network(plan.method.architecture)
    params = jax.tree.map(lambda p: p - 3, fresh_variables(network, jax.random.key(0))["params"])
    inputs = StageInputs(None, 100, 2.0, None, None)
    optimiser = stage_optimiser(plan.setup, plan.method.first_task[1], inputs, 0, {})
    no_gradient = jax.tree.map(np.zeros_like, params)
    updates = jax.jit(lambda g, p: optimiser.update(g, optimiser.init(p), p)[0])(
        no_gradient, params
    )

    def check(path, param, update):
        has_l1 = path[-1].key == "gamma" and path[0].key != "gbf"
        has_decay = decay_vectors or path[-1].key == "kernel"
        gradient = has_decay * 5e-4 * param + has_l1 * 0.01 * np.sign(param)
        np.testing.assert_allclose(update, -2.0 * 1.9 * gradient, rtol=1e-5)  # Nesterov's 1 + 0.9

    jax.tree.map_with_path(check, params, updates)


def test_the_head_stage_changes_the_head_alone(trained):
    run, start = second_task_stage(Workdir(trained("aspil")[0]).snapshot(1), "fine-tune")
    end = state_after(run, start, 3)
    before, after = (state.main.variables for state in (start, end))
    changed = [
        jax.tree_util.keystr(path)
        for (path, old), new in zip(
            jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
        )
        if (old != new).any()
    ]
    assert changed == ["['params']['head']['bias']", "['params']['head']['kernel']"]


def test_the_total_loss_is_equation_11_and_the_auxiliary_branch_goes_at_80_percent(trained):
    run, start = second_task_stage(Workdir(trained("aspil")[0]).snapshot(1), "integrate")
    sums = losses_at(run, start, 0)
    weighted = 2 * sums["distillation"] + sums["cross_entropy"] + 0.05 * sums["margin"]
    assert sums["total"] == pytest.approx(weighted, rel=1e-5)
    with_branch = [done.steps.stop for done in run.run(start) if done.state.companion is not None]
    assert (run.steps, with_branch[-1]) == (88, 70)


def test_the_auxiliary_branch_learns_the_new_classes(trained):
    snapshot = Workdir(trained("aspil")[0]).snapshot(1)
    run, start = second_task_stage(snapshot, "integrate")
    variables = state_after(run, start, 70).companion.variables
    new = make_plan(tiny_config()).curriculum.test.of_classes(2, 5)
    branch = AuxiliaryBranch(snapshot.architecture)
    logits, _ = jax.jit(lambda v: branch.apply(v, new.images, Mode()))(variables)
    assert (np.argmax(logits[:, 2:5], 1) + 2 == new.labels).mean() > 0.65  # chance is a third


def test_a_stage_is_told_its_class_counts_and_its_tasks_old_ratio(trained):
    snapshot = Workdir(trained("aspil")[0]).snapshot(1)
    run, start = second_task_stage(snapshot, "integrate", aspil__last_old_ratio=0.4)
    assert run.inputs.classes.counts.tolist() == [25, 25, 60, 60, 60, 0, 0]
    ranked = parallel.to_host(
        run.stage.policy.divided(parallel.replicate(start), run._setup.architecture, 2)
    )
    old_share = np.concatenate(list(ranked.values())).mean()
    assert old_share == pytest.approx(0.4 + 0.5 * 0.5**0.5, abs=0.003)


def test_the_step_trains_on_augmented_images(trained):
    snapshot = Workdir(trained("aspil")[0]).snapshot(1)
    augmented, plain = (
        losses_at(*second_task_stage(snapshot, "fine-tune", data__augment=name), 0)
        for name in ("basic", "none")
    )
    assert abs(augmented["total"] - plain["total"]) > 1e-3


@pytest.mark.slow
def test_a_plain_cut_ranks_at_the_last_step_and_fades_nothing():
    plan = make_plan(tiny_config(aspil__fade=False, model__slm=False, model__gbf=False))
    network = Network(plan.method.architecture)
    variables = fresh_variables(network, jax.random.key(0))
    layout = variable_declarations(network)["params"]
    task = Task(1, DeviceImages(plan.curriculum.new_images(1), 120), 0, 2, None)
    run = StageRun(plan.setup, plan.method.first_task[1], task, jax.random.PRNGKey(0))
    start = run.first_state(outcome_of(variables), regions.all_old(variables["params"], layout))
    before, end = (state_after(run, start, steps) for steps in (run.steps - 1, run.steps))
    assert all(old.all() for old in before.regions.values())
    assert np.concatenate(list(end.regions.values())).mean() == pytest.approx(0.9, abs=0.01)
    assert end.main.variables["params"]["backbone"]["stem"]["norm"]["gamma"].all()


ON_FOUR_DEVICES = """
import pickle, sys
import jax, aspil_jax
from aspil_jax.storage.workdir import Workdir
from tiny import outcome_of, losses_at, random_images, second_task_stage, state_after

workdir, out = sys.argv[1:]
assert jax.local_device_count() == 4
stage = second_task_stage(Workdir(workdir).snapshot(1), "integrate")
probabilities = aspil_jax.load(workdir).predict_proba(random_images(515))
with open(out, "wb") as file:
    pickle.dump((state_after(*stage, 3), losses_at(*stage, 2), probabilities), file)
"""


def test_one_device_and_four_agree(trained, tmp_path):
    workdir, _ = trained("aspil")
    output_of(python("-c", ON_FOUR_DEVICES, workdir, tmp_path / "four", JAX_NUM_CPU_DEVICES="4"))
    four, losses, probabilities = pickle.loads((tmp_path / "four").read_bytes())
    stage = second_task_stage(Workdir(workdir).snapshot(1), "integrate")
    one = state_after(*stage, 3)
    assert losses["margin"] > 0
    chex.assert_trees_all_close(losses_at(*stage, 2), losses, rtol=1e-4)
    for here, there in [(one.main, four.main), (one.companion, four.companion)]:
        chex.assert_trees_all_close(here.variables, there.variables, atol=1e-4)
    expected = aspil_jax.load(workdir).predict_proba(random_images(515))
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
