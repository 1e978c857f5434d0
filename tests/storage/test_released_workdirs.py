"""Workdirs that released code saved. The fixtures are never remade.

Commit 343bd26 saved those of `unfinished_343bd26.zip` in the second task's integration, while the
free channels fade and the auxiliary branch still trains. It then finished copies of them, whose
predictions the archive holds too.
"""

import json
import shutil

import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, accuracy, as_arrays, unseen
from tiny import OVERRIDES, ROOT

import aspil_jax
from aspil_jax.experiment.progress import Progress
from aspil_jax.storage.workdir import Workdir

pytestmark = pytest.mark.slow

SMALL = OVERRIDES | {"model.backbone": "two_layers", "train.epochs": "4"}


def unpack(name, folder):
    """Returns the predictions that were saved beside the workdirs."""
    shutil.unpack_archive(ROOT / "tests/fixtures" / name, folder)
    return np.load(folder / "predictions.npz")


@pytest.fixture
def steps_taken(monkeypatch):
    steps = []
    monkeypatch.setattr(Progress, "advance", lambda _, count: steps.append(count))
    return steps


def test_a_half_finished_run_ends_as_it_did_under_the_release(tmp_path, cli, steps_taken):
    then, workdir = unpack("unfinished_343bd26.zip", tmp_path), tmp_path / "run"
    flags = [f"--config.{name}={value}" for name, value in SMALL.items()]
    status, _, errors = cli("--config=quickstart.py", f"--workdir={workdir}", *flags)
    assert status == 0, errors
    assert sum(steps_taken) == 15 + 24  # the rest of the second task, and the third
    now = aspil_jax.load(workdir, 2).predict_proba(then["images"])
    np.testing.assert_allclose(now, then["run"], atol=0.02)
    assert [Workdir(workdir).snapshot(task).command for task in (1, 2, 3)] == ["train"] * 3
    assert Workdir(workdir).snapshot().results["environment"]["seconds_include_compilation"]


def test_a_stopped_learn_ends_as_it_did_under_the_release(tmp_path, steps_taken):
    then, workdir = unpack("unfinished_343bd26.zip", tmp_path), tmp_path / "learn"
    model = aspil_jax.learn(workdir, *as_arrays(TUESDAY))
    assert sum(steps_taken) == 13
    np.testing.assert_allclose(model.predict_proba(then["images"]), then["learn"], atol=0.02)
    assert [Workdir(workdir).snapshot(task).command for task in (1, 2)] == ["learn"] * 2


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
