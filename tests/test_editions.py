"""A command that began a run under a bundled config's earlier recipe still resumes it."""

import json

import chex
import pytest
from tiny import OVERRIDES, tiny_config

import aspil_jax
from aspil_jax.config.editions import earlier_recipe
from aspil_jax.config.learning import learning_config
from aspil_jax.config.values import differences, resolve, with_overrides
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


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("quickstart.py", {"seed": "1"}),
        ("quickstart.py", {"aspil.old_ratio": "0.6"}),
        ("quickstart_sgd.py", {"train.optimiser": "muon"}),
    ],
)
def test_a_change_of_the_users_own_is_not_undone(name, typed):
    assert earlier_recipe(bundled("quickstart_sgd.py"), bundled(name, **typed)) == {}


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


def test_learn_keeps_the_earlier_recipe_unless_told_the_optimiser():
    stored, given = bundled("folder_sgd.py"), bundled("folder.py")
    with pytest.warns(UserWarning, match="recipe of folder_sgd.py"):
        assert learning_config(stored, given, {}) == stored
    assert learning_config(stored, given, {"train.optimiser": "muon"}) == given
