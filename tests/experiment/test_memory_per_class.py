import dataclasses

import numpy as np
import pytest
from baselines import config_of
from lessons import CONFIG, as_arrays

import aspil_jax
from aspil_jax import extend
from aspil_jax.config.fields import affects_results, needs_encoder
from aspil_jax.inference.embedder import Embedding
from aspil_jax.learners.memory import renewed_memory
from aspil_jax.learners.plan import make_plan
from aspil_jax.methods import METHODS, declare_method
from aspil_jax.storage import migrations
from aspil_jax.storage.workdir import Workdir

LABELS = np.repeat([0, 1, 2], [2, 9, 9])
OUTCOME = extend.Outcome(None, None, extend.LabelledImages(np.arange(20), LABELS), 0, 0, 3, None)
EMBEDDING = Embedding(np.random.default_rng(0).normal(size=(20, 5)).astype("f"), *[None] * 4)


def kept_by(method):
    return renewed_memory(method, OUTCOME, lambda _: EMBEDDING, None).exemplars.images.tolist()


@pytest.mark.parametrize("name", [name for name in METHODS if not needs_encoder(name)])
def test_every_method_with_exemplars_keeps_so_many_of_each_class(name):
    method = declare_method(config_of(name, memory__per_class=4, memory__size=1))
    kept = kept_by(dataclasses.replace(method, exemplar_values=None))
    expected = [2, 4, 4] if affects_results("memory.per_class", name) else []
    assert np.bincount(LABELS[kept]).tolist() == expected


def test_a_plugin_can_herd_and_its_own_choice_is_cut_to_each_class():
    method = declare_method(config_of("replay", memory__per_class=4))
    assert kept_by(method) == extend.herding(OUTCOME, EMBEDDING, 10).tolist()
    last = dataclasses.replace(method, choose_exemplars=lambda *given: 19 - np.arange(given[2]))
    assert kept_by(last) == [10, 9, 8, 19, 18, 17, 16]


def test_a_method_with_a_size_of_its_own_refuses_it(monkeypatch):
    def own(config):
        return dataclasses.replace(extend.one_stage(config), memory_size=7)

    monkeypatch.setitem(METHODS, "replay", own)
    with pytest.raises(aspil_jax.InputError, match="sets its own memory_size"):
        declare_method(config_of("replay", memory__per_class=4))


def test_the_plan_counts_a_memory_that_grows():
    for per_class, sizes in ((20, [120, 220, 220]), (99, [120, 300, 420])):
        plan = make_plan(config_of("replay", memory__per_class=per_class))
        assert list(map(plan.training_set_size, plan.tasks)) == sizes


def test_a_stored_config_without_the_field_keeps_its_total():
    stored = config_of("replay").to_dict()
    del stored["memory"]["per_class"]
    assert migrations.current_config(stored)["memory"] == {"size": 50, "per_class": 0}


@pytest.mark.slow
def test_learn_keeps_so_many_of_each_class_with_their_values(tmp_path):
    overrides = {"method": "derpp", "memory.per_class": 30, "train.epochs": 1}
    first = as_arrays({"a": (0, range(50)), "b": (1, range(50))})
    aspil_jax.learn(tmp_path, *first, config=CONFIG, overrides=overrides)
    aspil_jax.learn(tmp_path, *as_arrays({"c": (2, range(50))}))
    snapshot = Workdir(tmp_path).snapshot()
    assert (snapshot.results["memory_counts"], len(snapshot.exemplar_values)) == ([30] * 3, 90)
