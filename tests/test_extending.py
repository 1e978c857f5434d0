"""Runs the examples of docs/extending.md, in a process of their own."""

import dataclasses
import json

import numpy as np
import pytest
from test_guides import blocks, commands
from tiny import output_of, python, tiny_config

import aspil_jax
from aspil_jax import extend
from aspil_jax.data.sources import DATASETS
from aspil_jax.data.tasks import load_curriculum

WITH_MAPS = """
terms = (extend.CrossEntropy(), MapMatching())
extend.add_method("maps", lambda config: extend.one_stage(config, terms=terms))
"""
RUN_EACH = """
import gc, json, sys
gc.set_threshold(100_000)
from aspil_jax.main import main
for words in json.loads(sys.argv[1]):
    assert main(words) == 0, words
"""


@pytest.mark.slow
def test_the_examples_learn_and_their_workdirs_say_what_they_need(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    plugin = [blocks("experiments.md", "python")[0], *blocks("extending.md", "python")]
    (tmp_path / "mine.py").write_text("\n\n".join([*plugin, WITH_MAPS]))
    train, evaluate = commands("extending.md")
    train.append("--config.train.epochs=6")
    logged = {"matching": b"logit_matching", "anchored": b"prediction", "maps": b"map_matching"}
    logged["growing"] = b"distillation"
    own = [[*train, f"--config.method={name}", f"--workdir=runs/{name}"] for name in logged]
    report = ["report", "--plugin=mine.py", "runs"]
    output_of(python("-c", RUN_EACH, json.dumps([train, evaluate, *own, report])))
    for run in (*logged, "stripes"):
        results = json.loads((tmp_path / "runs" / run / "results.json").read_text())
        assert sorted(results["class_names"]) == ["bottom", "lower", "top", "upper"]
        assert results["final_accuracy"] > 90
    grown = json.loads((tmp_path / "runs/growing/results.json").read_text())["parameters"]
    assert grown[1] == 2 * grown[0]
    assert (tmp_path / "report/figures/growth.png").exists()
    for run, term in logged.items():
        assert term in next(tmp_path.glob(f"runs/{run}/tensorboard/*")).read_bytes()

    status, _, errors = cli("eval", "--workdir=runs/matching")
    assert status == 2
    assert "--plugin" in errors
    status, table, errors = cli("report", "runs")
    assert status == 0
    assert "matching" in table
    assert "matching has no figures of its network" in errors


@pytest.mark.parametrize("name", ["aspil", "ranpac", "vit", "resnet18", "data", "my method"])
def test_a_built_in_name_cannot_be_taken(name):
    with pytest.raises(aspil_jax.InputError, match="Choose another"):
        extend.add_method(name, lambda config: extend.one_stage(config, 0.1))


def test_a_method_that_cannot_work_is_refused_as_it_is_declared():
    config = tiny_config()
    for options, cause in [
        ({"terms": ()}, "needs a loss term"),
        ({"steer": max}, "half_exemplars"),
        ({"first_terms": (extend.Distillation(),)}, "no teacher"),
        ({"own_teacher": True, "teacher": extend.Teacher(max, max)}, "one teacher"),
    ]:
        with pytest.raises(aspil_jax.InputError, match=cause):
            extend.one_stage(config, 0.1, **options)
    with pytest.raises(aspil_jax.InputError, match="needs a memory_size"):
        dataclasses.replace(extend.one_stage(config, 0.1), nearest_mean=True, memory_size=None)


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (np.zeros((2, 8, 8, 3)), [0, 1], "uint8"),
        (np.zeros((2, 3, 8, 8), np.uint8), [0, 1], "height, width, 3"),
        (np.zeros((2, 8, 8, 3), np.uint8), [1, 2], "a place in its class_names"),
    ],
)
def test_a_malformed_data_set_is_refused(images, labels, cause, monkeypatch):
    split = extend.LabelledImages(images, np.array(labels))
    monkeypatch.setitem(DATASETS, "malformed", None)  # so that it is removed afterwards
    extend.add_dataset("malformed", lambda _: extend.Dataset(split, split, ("a", "b")))
    with pytest.raises(aspil_jax.InputError, match=cause):
        load_curriculum(tiny_config(data__name="malformed", data__task_sizes="(2,)").data)
