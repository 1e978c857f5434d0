import json
import shutil

import chex
import numpy as np
import pytest
from lessons import MONDAY, as_arrays
from tiny import ROOT, tiny_config

import aspil_jax
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.inference.classifier import probabilities


def test_the_manuals_module_and_orbax_restore_give_the_models_answers(ran, tmp_path, monkeypatch):
    shutil.copytree(ran("replay")[0].path, tmp_path / "runs/quickstart")
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs/usage.md").read_text(encoding="utf-8").partition("## Loading")[2]
    exec(section.partition("```python")[2].partition("```")[0], names := {})
    model, images = names["model"], as_arrays(MONDAY)[0][::15]
    chex.assert_trees_all_equal(names["variables"], model.variables)
    logits = model.module.apply(names["variables"], images).logits[:, : len(model.class_names)]
    model.variables["params"]["head"]["kernel"][:] = 0  # a copy
    expected = model.predict_proba(images)
    np.testing.assert_allclose(probabilities(np.asarray(logits)), expected, atol=1e-5)


def test_a_closed_form_head_says_that_it_has_no_module_and_no_flips(two_calls, cli):
    for name in ("module", "variables"):
        with pytest.raises(aspil_jax.InputError, match=r"closed-form head.*no Flax module"):
            getattr(aspil_jax.load(two_calls), name)
    status, _, errors = cli("eval", f"--workdir={two_calls}", "--average_flips")
    assert (status, "cannot go with an encoder" in errors) == (2, True)


def test_eval_can_average_over_mirror_images(ran, cli):
    workdir, results = ran("replay")
    model, (images, labels) = aspil_jax.load(workdir.path), load_curriculum(tiny_config().data).test
    views = (model.module.apply(model.variables, x).logits for x in (images, images[:, :, ::-1]))
    expected = 100 * np.mean(np.argmax(sum(views), 1) == labels)
    printed = cli("eval", f"--workdir={workdir.path}", "--average_flips", "--format=json")[1]
    assert json.loads(printed)["accuracy"] == pytest.approx(expected)
    assert expected != pytest.approx(results["final_accuracy"])
