"""Workdirs that released code saved. The fixtures are never remade.

Commit 343bd26 saved those of `unfinished_343bd26.zip` in the second task's integration. Commit
2b7d958 saved `format2.zip` under the defaults of its time, with what each of its models predicted.
"""

import json
import pickle
import shutil

import numpy as np
import onnxruntime
import pytest
from lessons import MONDAY, TUESDAY, accuracy, as_arrays, assert_same_model, unseen
from tiny import OVERRIDES, ROOT

import aspil_jax
from aspil_jax.config.values import with_overrides
from aspil_jax.learners.progress import Progress
from aspil_jax.storage.workdir import Workdir
from aspil_jax.sweeps.run import Job, checked_jobs

pytestmark = pytest.mark.slow

SMALL = OVERRIDES | {"model.backbone": "two_layers", "train.epochs": "4"}


def unpack(name, folder):
    """Returns the predictions that were saved beside the workdirs."""
    shutil.unpack_archive(ROOT / "tests/fixtures" / name, folder)
    (folder / "run/plugins.json").unlink(missing_ok=True)  # tiny.py has changed, but not its layers
    return np.load(folder / "predictions.npz")


@pytest.fixture
def steps_taken(monkeypatch):
    steps = []
    monkeypatch.setattr(Progress, "advance", lambda _, count: steps.append(count))
    return steps


def test_a_format_1_run_goes_on_from_its_last_task_under_its_own_recipe(tmp_path, cli, steps_taken):
    unpack("unfinished_343bd26.zip", tmp_path)
    workdir = tmp_path / "run"
    flags = ["--config=quickstart.py", *(f"--config.{name}={v}" for name, v in SMALL.items())]
    assert cli(*flags, f"--workdir={workdir}", "--config.aspil.old_ratio=0.6")[0] == 2
    for _ in ("unfinished", "finished"):
        status, _, errors = cli(*flags, f"--workdir={workdir}")
        assert (status, "aspil.ranking: 'gamma' in the workdir" in errors) == (0, True), errors
    assert sum(steps_taken) == 32 + 24  # all of the second task, and the third
    assert [Workdir(workdir).snapshot(task).command for task in (1, 2, 3)] == ["train"] * 3
    assert Workdir(workdir).snapshot().results["environment"]["seconds_include_compilation"]


def test_a_stopped_learn_of_format_1_learns_its_task_again(tmp_path):
    unpack("unfinished_343bd26.zip", tmp_path)
    never_begun = shutil.copytree(workdir := tmp_path / "learn", tmp_path / "never begun")
    shutil.rmtree(never_begun / "checkpoints/rolling")
    for each in (workdir, never_begun):
        aspil_jax.learn(each, *as_arrays(TUESDAY))
    assert_same_model(workdir, never_begun)
    assert [Workdir(workdir).snapshot(task).command for task in (1, 2)] == ["learn"] * 2


def test_a_format_2_run_that_relied_on_the_defaults_ends_as_it_did_under_the_release(tmp_path):
    then = unpack("format2.zip", tmp_path)
    own = {
        "method": "wa",
        "data.name": "digits",
        "data.task_sizes": "2,3",
        "train.batch_size": "32",
    }
    own |= {name: value for name, value in SMALL.items() if name.startswith(("model", "memory"))}
    own |= {"data.train_per_class": "60", "train.epochs": "12"}
    with pytest.warns(UserWarning, match="train.optimiser: 'sgd' in the workdir"):
        aspil_jax.train(with_overrides(aspil_jax.default_config(), own), tmp_path / "run")
    now = aspil_jax.load(tmp_path / "run").predict_proba(then["images"])
    np.testing.assert_allclose(now, then["run"], atol=0.02)


@pytest.mark.parametrize("name", ["learned", "encoded"])
def test_a_format_2_model_gives_the_same_answers_and_learns_on(tmp_path, cli, name):
    then, workdir = unpack("format2.zip", tmp_path), tmp_path / name
    model = aspil_jax.load(workdir)
    np.testing.assert_allclose(model.predict_proba(then["images"]), then[name], atol=1e-4)
    assert cli("report", workdir, f"--out={tmp_path / 'report'}")[0] == 0
    model = aspil_jax.learn(workdir, *as_arrays({"seven": (7, range(50))}))
    assert accuracy(model, unseen({"=1+1": (0, ()), "$x_$": (2, ()), "seven": (7, ())})) > 70
    aspil_jax.undo(workdir)
    now = aspil_jax.load(workdir).predict_proba(then["images"])
    np.testing.assert_allclose(now, then[name], atol=1e-4)


@pytest.mark.parametrize("name", ["network", "encoder"])
def test_a_format_2_pickle_gives_the_same_answers_and_learns_on(tmp_path, name):
    then = unpack("format2.zip", tmp_path)
    estimator = pickle.loads((tmp_path / f"{name}.pickle").read_bytes())
    for opened in (estimator, pickle.loads(pickle.dumps(estimator))):  # it is converted only once
        np.testing.assert_allclose(opened.predict_proba(then["images"]), then[name], atol=1e-4)
    estimator.partial_fit(*as_arrays(TUESDAY))
    assert estimator.score(*as_arrays(unseen(MONDAY | TUESDAY))) > 0.7


def test_a_sweeps_new_seeds_take_the_settings_of_an_older_one_even_once_it_is_pruned(tmp_path):
    unpack("format2.zip", tmp_path)
    older = (tmp_path / "run").rename(tmp_path / "seed-0")
    aspil_jax.train(Workdir(older).stored_config(), older)
    aspil_jax.prune(older)
    config = with_overrides(Workdir(older).stored_config(), {"wa.later_decay": "2e-4"})
    jobs = [
        Job("wa", with_overrides(config, {"seed": str(n)}), tmp_path / f"seed-{n}") for n in (0, 1)
    ]
    with pytest.warns(UserWarning, match="wa.later_decay"):
        begun = checked_jobs(jobs, config, ())
    assert [job.config.wa.later_decay for job in begun] == [5e-4, 5e-4]


def test_a_format_2_export_agrees_with_the_one_that_replaces_it(tmp_path):
    then, file = unpack("format2.zip", tmp_path), tmp_path / "learned.onnx"
    for _ in ("as released", "exported again"):
        session = onnxruntime.InferenceSession(file)
        (probabilities,) = session.run(["probabilities"], {"images": then["images"]})
        np.testing.assert_allclose(probabilities, then["learned"], atol=1e-4)
        aspil_jax.load(tmp_path / "learned").export(file)


@pytest.mark.usefixtures("stock_convolutions")
def test_a_format_1_workdir_opens_whole_and_learns_on(tmp_path, cli):
    workdir, then = tmp_path / "workdir", unpack("format1.zip", tmp_path)
    results = json.loads((workdir / "results.json").read_text())
    for task in (1, 2):
        now = aspil_jax.load(workdir, task).predict_proba(then["images"])
        np.testing.assert_allclose(now, then[f"task{task}"], atol=1e-4)
    scored = json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])
    assert scored["accuracy"] == pytest.approx(results["final_accuracy"])
    assert aspil_jax.learn(workdir, *as_arrays(MONDAY)).task == 2
    model = aspil_jax.learn(workdir, *as_arrays({"seven": (7, range(50))}))
    assert model.class_names == [*results["class_names"], "seven"]
    assert accuracy(model, unseen(MONDAY | TUESDAY | {"seven": (7, ())})) > 70
