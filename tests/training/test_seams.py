"""What a plugin's terms and hooks are given."""

import dataclasses
import pickle

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from baselines import config_of
from tiny import losses_at, outcome_of, output_of, python, state_after

import aspil_jax
from aspil_jax import extend
from aspil_jax.inference.embedder import Embedding
from aspil_jax.learners.memory import renewed_memory
from aspil_jax.learners.plan import make_plan
from aspil_jax.learners.progress import Progress
from aspil_jax.methods import METHODS
from aspil_jax.models.network import Network
from aspil_jax.models.variables import fresh_variables
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training.batches import DeviceImages, StreamedImages
from aspil_jax.training.loop import StageRun, Task


@dataclasses.dataclass(frozen=True)
class Mismatches(extend.Term):
    """Counts where a row disagrees with the training set that the notes hold."""

    name = "mismatches"

    def __call__(self, forward):
        images, labels = forward.notes
        stored = jnp.where(forward.indices < 10, forward.indices + 1, 0)
        wrong = [
            (images[forward.indices] != forward.images).any((1, 2, 3)),
            labels[forward.indices] != forward.labels,
            forward.exemplar_values != stored,
            forward.is_exemplar != (stored > 0),
            forward.indices % 3 == 0,
        ]
        return jnp.float32(jnp.stack(wrong).sum() + ~forward.is_exemplar.any())


def all_but_every_third(labels, exemplars):
    return np.arange(len(labels)) % 3 > 0


def stage_run(stage, streamed=False):
    plan, key = make_plan(config_of("replay", data__augment="none")), jax.random.PRNGKey(0)
    own = plan.curriculum.train.take(np.arange(0, 400, 10))
    images = StreamedImages(own) if streamed else DeviceImages(own, 50)
    variables = fresh_variables(Network(plan.method.architecture), key)
    values = np.r_[1:11, 0].astype(np.float32)
    task = Task(2, images, 2, 7, variables, None, 10, (2, 5), tuple(own), values)
    run = StageRun(plan.setup, stage, task, key)
    return run, run.first_state(outcome_of(variables), {})


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_a_batchs_indices_images_and_stored_values_agree_even_in_a_subset(streamed):
    stage = extend.Stage("check", 1, 0.1, (Mismatches(),), subset=all_but_every_third)
    assert losses_at(*stage_run(stage, streamed), 0)["mismatches"] == 0


class SecondHead(nn.Module):
    @nn.compact
    def __call__(self, forward, mode):
        return nn.Dense(7)(forward.maps[0].mean((1, 2)))


@dataclasses.dataclass(frozen=True)
class SecondLoss(extend.CrossEntropy):
    def __call__(self, forward):
        return super().__call__(forward._replace(logits=forward.companion))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scope", "learns"),
    [(extend.Scope.ALL, True), (extend.Scope.COMPANION, True), (extend.Scope.ALL, False)],
)
def test_the_scope_and_learns_say_whether_the_network_and_the_companion_change(scope, learns):
    companion = extend.Companion(SecondHead(), learns=learns)
    run, start = stage_run(extend.Stage("s", 1, 0.1, (SecondLoss(),), scope, companion=companion))
    end = state_after(run, start, run.steps)

    def has_moved(before, after):
        return not jax.tree.all(jax.tree.map(np.array_equal, before, after))

    assert has_moved(start.companion_variables, end.companion_variables) == learns
    assert has_moved(start.main.variables, end.main.variables) == (scope is extend.Scope.ALL)


def memory_by(**hooks):
    method = dataclasses.replace(extend.one_stage(config_of("replay", memory__size=3)), **hooks)
    images = extend.LabelledImages(np.arange(5), np.array([0, 0, 1, 1, 1]))
    embedding = Embedding(np.eye(5, dtype=np.float32), None, None, None, None)
    outcome = extend.Outcome(None, None, images, 0, 0, 2, None)
    return renewed_memory(method, outcome, lambda _: embedding, None)


def test_ones_own_choice_of_exemplars_is_kept_by_class_with_its_values():
    memory = memory_by(
        choose_exemplars=lambda *_: [4, 1, 2], exemplar_values=lambda *_: 10 * np.arange(5)
    )
    assert (memory.exemplars.images.tolist(), memory.values.tolist()) == ([1, 4, 2], [10, 40, 20])


@pytest.mark.parametrize(
    "chosen", [[0, 0], [5], [-1], [0, 1, 2, 3], [0.5], [True, False], [[0, 1]]]
)
def test_a_choice_that_is_no_set_of_indices_within_the_budget_is_refused(chosen):
    with pytest.raises(aspil_jax.InputError, match="at most 3 different indices below 5"):
        memory_by(choose_exemplars=lambda *_: chosen)


def test_values_need_a_row_for_each_image():
    with pytest.raises(aspil_jax.InputError, match="each of the 5 training images"):
        memory_by(exemplar_values=lambda *_: np.zeros(3))


@pytest.mark.slow
def test_the_steps_recorded_are_those_taken_when_a_method_keeps_few_exemplars(
    tmp_path, monkeypatch
):
    def one_exemplar(config):
        return dataclasses.replace(extend.one_stage(config), choose_exemplars=lambda *_: [0])

    taken = []
    monkeypatch.setattr(Progress, "advance", lambda _, count: taken.append(count))
    monkeypatch.setitem(METHODS, "replay", one_exemplar)
    results = aspil_jax.train(config_of("replay", train__epochs=1, memory__size=100), tmp_path)
    assert sum(results["steps"]) == sum(taken)
    assert not results["environment"]["seconds_include_compilation"]


def after_two_short_tasks(root):
    short = {"train__epochs": 2, "data__task_sizes": (2, 2), "data__train_per_class": 16}
    for method in ("abd", "foster", "derpp"):
        aspil_jax.train(
            config_of(method, memory__size=32, train__mixup=0.4, **short), root / method
        )
        yield Workdir(root / method).snapshot().variables


ON_TWO_DEVICES = """
import pathlib, pickle, sys, jax
from test_seams import after_two_short_tasks
assert jax.device_count() == 2
root = pathlib.Path(sys.argv[1])
(root / "variables").write_bytes(pickle.dumps(list(after_two_short_tasks(root))))
"""


@pytest.mark.slow
def test_the_methods_on_these_seams_learn_the_same_on_one_device_and_two(tmp_path):
    output_of(python("-c", ON_TWO_DEVICES, tmp_path / "two", JAX_NUM_CPU_DEVICES="2"))
    two = pickle.loads((tmp_path / "two/variables").read_bytes())
    chex.assert_trees_all_close(list(after_two_short_tasks(tmp_path)), two, atol=2e-3)
