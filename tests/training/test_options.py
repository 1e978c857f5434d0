"""What every method can train with: schedules, MixUp, smoothing, averaging, and the diagnosis."""

import pickle
from math import log

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_losses import logits_of
from tiny import EVERY_OPTION, outcome_of, output_of, python, tiny_config

import aspil_jax
from aspil_jax.incremental import regions
from aspil_jax.learners.plan import make_plan
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.models.network import Network
from aspil_jax.models.variables import fresh_variables, variable_declarations
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import losses, parallel
from aspil_jax.training.batches import DeviceImages
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.mixup import Targets, mixed
from aspil_jax.training.optimiser import sgd
from aspil_jax.training.state import StageInputs
from aspil_jax.training.terms import Classes, CrossEntropy, Forward

pytestmark = pytest.mark.xdist_group("muon_run")  # whose compiled steps these tests share


def test_the_cosine_schedule_warms_up_and_falls_to_zero():
    config = tiny_config(train__schedule="cosine", train__warmup_share=0.1, train__momentum=0)
    setup, inputs = make_plan(config).setup, StageInputs(None, 1000, 2.0, None, None)
    optimisers = [sgd(setup, inputs, step) for step in (0, 49, 500, 999)]
    rates = [-each.update(1.0, each.init(0.0), 0.0)[0] for each in optimisers]
    assert rates == pytest.approx([0.02, 0.99409, 1, 0], abs=1e-5)


def test_smoothing_spreads_a_label_over_the_seen_classes_or_by_their_adjusted_counts():
    classes = Classes(1, 2, jnp.array([1.0, 3.0, 0.0]), None)
    forward = Forward(logits_of([4, 1]), None, jnp.array([0]), classes, None, None)
    forward = forward._replace(label_smoothing=0.2)
    assert CrossEntropy()(forward) == pytest.approx(0.9 * log(5 / 4) + 0.1 * log(5))
    assert CrossEntropy(adjusted=True)(forward) == pytest.approx(
        0.85 * log(7 / 4) + 0.15 * log(7 / 3)
    )
    binary = losses.sigmoid_cross_entropy(forward.logits, forward.labels, 0, 2, 0.2)
    assert binary == pytest.approx(0.9 * log(5 / 4) + 0.1 * log(5) + log(2))


@pytest.mark.parametrize("distance", [1, 2])
def test_mixup_blends_the_pixels_and_the_loss_in_the_same_shares(distance):
    labels = np.arange(4)
    mix = parallel.on_each_device(lambda key, y: mixed(key, [10.0 * y], y, 1.0, distance))
    (images,), targets = parallel.to_host(mix(*parallel.replicate((jax.random.PRNGKey(0), labels))))
    assert 0.01 < targets.share < 0.99
    assert targets.partners.tolist() == [(label + distance) % 4 for label in labels]
    np.testing.assert_allclose(images, targets.mean(lambda y: 10.0 * y), rtol=1e-6)
    assert Targets(3, 7, 0.25).mean(float) == 6


def split_stage(**overrides):
    """Every state of ASPIL's split stage, from a fresh network."""
    plan = make_plan(tiny_config(**EVERY_OPTION | overrides))
    network = Network(plan.method.architecture)
    variables = fresh_variables(network, jax.random.key(0))
    task = Task(1, DeviceImages(plan.curriculum.new_images(1), 230), 0, 2, None)
    run = StageRun(plan.setup, plan.method.first_task[1], task, jax.random.PRNGKey(0))
    masks = regions.all_old(variables["params"], variable_declarations(network)["params"])
    return [
        parallel.to_host(done.state)
        for done in run.run(run.first_state(outcome_of(variables), masks))
    ]


@pytest.mark.slow
def test_a_stage_hands_on_the_mean_of_its_last_weights_with_the_free_channels_silent():
    states = split_stage()
    last = [state.main.variables for state in states[-len(states) // 4 :]]
    expected = jax.tree.map(lambda *each: np.mean(each, 0), *last)
    chex.assert_trees_all_close(states[-1].learned, expected, atol=1e-5)
    gamma = states[-1].learned["params"]["backbone"]["last"]["norm"]["gamma"]
    assert ((gamma != 0) == states[-1].regions["last"]).all()


@pytest.mark.slow
def test_the_device_count_does_not_change_who_is_mixed_with_whom(tmp_path):
    program = (
        "import pickle, sys, test_options;"
        "pickle.dump(test_options.split_stage()[2].main.variables, open(sys.argv[1], 'wb'))"
    )
    output_of(python("-c", program, tmp_path / "two", JAX_NUM_CPU_DEVICES="2"))
    two = pickle.loads((tmp_path / "two").read_bytes())
    chex.assert_trees_all_close(split_stage()[2].main.variables, two, atol=1e-4)


@pytest.mark.parametrize("field", ["train__mixup", "train__label_smoothing"])
@pytest.mark.slow
def test_the_step_reads_the_option(field):
    on, off = (split_stage(**changes)[-1].learned["params"] for changes in ({}, {field: 0}))
    assert abs(on["head"]["kernel"] - off["head"]["kernel"]).max() > 1e-3


@pytest.mark.parametrize("method", ["adjusted_kd", "agem", "scr"])
@pytest.mark.slow
def test_a_baseline_learns_with_all_of_them(method, tmp_path):
    config = tiny_config(**EVERY_OPTION, method=method)
    assert min(aspil_jax.train(config, tmp_path)["nearest_mean_accuracy"]) > 70


def test_the_diagnosis_changes_nothing_and_survives_a_stop_with_the_average(
    muon_run, tmp_path, monkeypatch
):
    plain = muon_run.snapshot()
    assert plain.results["diagnosis"] == [None, None]

    config = tiny_config(**EVERY_OPTION, data__task_sizes=(2, 3), train__diagnose=True)
    with monkeypatch.context() as patch:
        run_all = StageRun.run

        def stopping(run, state):
            for done in run_all(run, state):
                if run.stage.name == "integrate" and done.steps.stop == run.steps - 2:
                    raise KeyboardInterrupt
                if run.stage.name == "integrate" and done.steps.stop == run.steps - 4:
                    patch.setattr(Supervisor, "_read_clock", lambda _: (True, False))
                yield done

        patch.setattr(StageRun, "run", stopping)
        with pytest.raises(KeyboardInterrupt):
            aspil_jax.train(config, tmp_path)
    results = aspil_jax.train(config, tmp_path)
    chex.assert_trees_all_equal(Workdir(tmp_path).snapshot().variables, plain.variables)
    assert list(results["diagnosis"][1]) == ["isolate", "integrate", "fine-tune"]
    last = results["diagnosis"][1]["fine-tune"]
    assert (last["head"], last["old"]) == (results["final_accuracy"], results["old_accuracy"][1])


@pytest.mark.slow
def test_the_diagnosis_tells_a_biased_head_from_lost_features(tmp_path):
    changes = {"model__backbone": "two_layers", "data__augment": "none", "train__diagnose": True}
    results = aspil_jax.train(tiny_config(method="finetune", **changes), tmp_path)
    found = results["diagnosis"][-1]["train"]
    assert found["old"] < 40 < 80 < min(found["new"], found["probe"])
    assert found["nearest_mean"] is None  # it has no exemplars
