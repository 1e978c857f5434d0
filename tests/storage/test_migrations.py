import json

import pytest
from flax import traverse_util
from tiny import ROOT

import aspil_jax
from aspil_jax.config.values import differences, resolve, resolve_stored, with_overrides
from aspil_jax.storage import migrations

# Each bundled config of commit 343bd26, by how it differed from cifar100.py. It is never remade.
RELEASED = json.loads((ROOT / "tests/fixtures/configs_of_revision_1.json").read_text())
RENAMED = {"cifar100_best.py": "cifar100_muon.py"}


def released(name):
    return traverse_util.unflatten_dict(RELEASED["cifar100.py"] | RELEASED[name], sep=".")


@pytest.mark.parametrize("name", sorted(RELEASED.keys() - {"folder_sgd.py", "quickstart_sgd.py"}))
@pytest.mark.parametrize("method", ["aspil", "wa"])
def test_todays_bundled_config_resumes_a_run_that_the_released_one_began(name, method):
    stored = resolve_stored(migrations.current_config(released(name) | {"method": method}))
    given = resolve(
        with_overrides(aspil_jax.load_config(RENAMED.get(name, name)), {"method": method})
    )
    kept = {field: str(value) for field, value in migrations.values_as_begun(stored, given).items()}
    assert differences(stored, with_overrides(given, kept), "", "") == {}


def test_values_of_minus_one_become_what_they_stood_for():
    stored = {
        "train": {"weight_decay": 0.005},
        "aspil": {"momentum": -1},
        "wa": {"later_decay": -1},
    }
    config = resolve(migrations.current_config(stored))
    assert (config.aspil.momentum, config.wa.later_decay, config.bic.later_decay) == (
        None,
        0.005,
        0.005,
    )


def test_a_current_config_stays_as_it_is():
    for name in ("cifar100.py", "cifar100_kept.py", "folder_encoder.py"):
        config = resolve(aspil_jax.load_config(name))
        assert resolve(migrations.current_config(config.to_dict())) == config


def test_a_plugins_run_is_never_taken_for_that_of_a_later_built_in_method_or_backbone():
    stored = released("quickstart.py") | {"method": "der", "der": {"beta": 2.0}}
    stored["model"]["backbone"] = "resnet9"
    current = migrations.current_config(stored)
    assert (current["method"], current["der_plugin"]) == ("der_plugin", {"beta": 2.0})
    assert current["model"]["backbone"] == "resnet9_plugin"
    assert migrations.current_config(current) == current
