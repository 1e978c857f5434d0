"""A command that began a run under a bundled config's earlier recipe still resumes it."""

import json
import shutil
import zipfile

import chex
import pytest
from tiny import OVERRIDES, ROOT, tiny_config

import aspil_jax
from aspil_jax.config.editions import earlier_recipe, lasting_settings
from aspil_jax.config.learning import learning_config
from aspil_jax.config.values import differences, flatten, resolve, with_overrides
from aspil_jax.workdir import Workdir

TYPED = {"method": "replay", "model.backbone": "two_layers", "train.snapshot_seconds": "0"}


def bundled(name, **overrides):
    return resolve(with_overrides(aspil_jax.load_config(name), overrides))


@pytest.mark.parametrize("name", ["cifar100_cpu", "folder", "quickstart"])
@pytest.mark.parametrize("typed", [{}, {"method": "wa"}, {"aspil.old_ratio": "0.6", "seed": "3"}])
def test_each_revised_config_leads_back_to_its_earlier_recipe(name, typed):
    then, now = bundled(f"{name}_sgd.py", **typed), bundled(f"{name}.py", **typed)
    with pytest.warns(UserWarning, match=f"recipe of {name}_sgd.py"):
        overrides = earlier_recipe(then, now)
    assert differences(then, with_overrides(now, overrides), "", "") == {}


@pytest.mark.parametrize("typed", [{"seed": "1"}, {"aspil.old_ratio": "0.6"}])
def test_a_change_of_the_users_own_is_not_undone(typed):
    then, now = bundled("quickstart_sgd.py"), bundled("quickstart.py", **typed)
    with pytest.warns(UserWarning, match="keeps it"):
        kept = with_overrides(now, earlier_recipe(then, now))
    assert differences(then, kept, "", "").keys() == typed.keys()


def test_asking_for_some_of_the_options_is_no_revision():
    now = bundled("quickstart_sgd.py", **{"train.optimiser": "muon", "train.schedule": "cosine"})
    assert earlier_recipe(bundled("quickstart_sgd.py"), now) == {}


def test_the_same_command_finishes_the_run_as_it_began(tmp_path):
    then = tiny_config(**TYPED)
    aspil_jax.train(then, tmp_path / "whole")
    with pytest.raises(aspil_jax.TimeLimitError):
        aspil_jax.train(then, tmp_path / "stopped", time_limit=0)
    file = tmp_path / "stopped" / "config.json"
    stored = json.loads(file.read_text())
    del stored["train"]["optimiser"], stored["train"]["schedule"]
    file.write_text(json.dumps(stored))
    for _ in ("unfinished", "finished"):
        with pytest.warns(UserWarning, match="recipe of quickstart_sgd.py"):
            aspil_jax.train(bundled("quickstart.py", **OVERRIDES | TYPED), tmp_path / "stopped")
    chex.assert_trees_all_equal(
        *(Workdir(tmp_path / name).snapshot().variables for name in ("whole", "stopped"))
    )


@pytest.mark.parametrize("typed", [{}, {"train.epochs": 20}, {"train.label_smoothing": 0.1}])
def test_learn_keeps_the_earlier_recipe_and_what_is_typed(typed):
    stored = bundled("folder_sgd.py")
    with pytest.warns(UserWarning, match="recipe of folder_sgd.py"):
        config = learning_config(stored, bundled("folder.py"), typed)
    assert differences(stored, config, "", "").keys() == typed.keys()


def test_learn_names_the_flag_that_takes_the_new_recipe():
    stored, given = bundled("folder_sgd.py"), bundled("folder.py")
    with pytest.warns(UserWarning, match="folder.py, add --config.train.optimiser=muon"):
        assert learning_config(stored, given, {}) != given
    assert learning_config(stored, given, {"train.optimiser": "muon"}) == given


def test_a_field_added_since_format_1_keeps_a_stopped_learns_fingerprint():
    with zipfile.ZipFile(ROOT / "tests/fixtures/format1.zip") as archive:
        stored = json.loads(archive.read("workdir/config.json"))
    assert lasting_settings(resolve(stored)).keys() <= flatten(stored).keys()
    assert lasting_settings(bundled("folder.py"))["train.optimiser"] == "muon"


@pytest.mark.parametrize("name", ["cifar100_cpu.py", "folder.py", "quickstart.py"])
def test_a_copy_of_a_revised_config_stands_alone(name, tmp_path):
    copy = shutil.copy(ROOT / "configs" / name, tmp_path / "mine.py")
    assert aspil_jax.load_config(copy) == aspil_jax.load_config(name)
