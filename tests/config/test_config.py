import json
import re
import shutil
from unittest import mock

import numpy as np
import pytest
from tiny import ROOT, tiny_config

import aspil_jax
from aspil_jax import extend, recipes
from aspil_jax.config.fields import FIELDS
from aspil_jax.config.values import (
    affecting_results,
    flatten,
    resolve,
    resolve_stored,
    with_overrides,
)
from aspil_jax.methods import METHODS, declare_method
from aspil_jax.storage.workdir import Workdir

BUNDLED = sorted((ROOT / "configs").rglob("*.py"))


def test_a_config_file_saved_on_windows_loads(tmp_path):
    source = (ROOT / "configs/cifar100.py").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    assert aspil_jax.load_config(tmp_path / "mine.py") == aspil_jax.load_config("cifar100.py")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("data.task_sizes", "(5, 3)", (5, 3)),
        ("data.task_sizes", "5,3", (5, 3)),
        ("data.task_sizes", "[5, 3]", (5, 3)),
        ("data.task_sizes", "(5)", (5,)),
        ("aspil.rate", "1", 1.0),
        ("model.gbf", "False", False),
        ("data.dir", "2024", "2024"),
    ],
)
def test_overrides_take_their_fields_type(name, text, value):
    parsed = flatten(with_overrides(aspil_jax.default_config(), {name: text}))[name]
    assert (parsed, type(parsed)) == (value, type(value))


def test_numpy_numbers_become_plain_ones():
    config = resolve({"seed": np.int64(3), "data": {"task_sizes": tuple(np.full(2, 4))}})
    assert json.dumps([config.seed, config.data.task_sizes]) == "[3, [4, 4]]"


def test_a_stored_config_that_lacks_a_field_takes_its_default():
    stored = tiny_config().to_dict()
    del stored["aspil"]["fade"]
    assert resolve(stored) == tiny_config()


def test_the_manual_lists_every_config_field():
    manual = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`([\w.]+)`", manual))
    assert set(FIELDS) - listed == set()


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.name)
def test_a_copy_of_a_bundled_config_loads_alone(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copy(file, "cifar100.py")  # a name that other configs build on
    assert aspil_jax.load_config(copy) == recipes.bundled(file.name)


@pytest.mark.parametrize(
    "folder", ["", "configs/", f"{ROOT}/configs/"], ids=["bare", "near", "far"]
)
def test_an_sgd_config_keeps_its_name_and_path(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert aspil_jax.load_config(f"{folder}folder_sgd.py").train.recipe == "folder_sgd"


@pytest.mark.parametrize("load", [aspil_jax.load_config, recipes.bundled])
def test_an_unknown_config_is_answered_with_all_but_the_sgd_ones(load):
    with pytest.raises(aspil_jax.InputError, match=r"cifar100_small\.py") as refusal:
        load("missing.py")
    assert "sgd" not in str(refusal.value)


def test_set_rates_reaches_every_method():
    config = aspil_jax.default_config()
    recipes.set_rates(config, 0.7)
    assert {value for name, value in flatten(config).items() if name.endswith(".rate")} == {0.7}


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.stem)
@mock.patch.dict(METHODS)
@mock.patch.dict(FIELDS)
def test_a_plugin_keeps_its_own_rate_in_all_but_five_configs(file):
    extend.add_method("mine", lambda _: None, fields={"rate": 0.5})
    is_shared = file.stem.removesuffix("_sgd") in ("folder", "quickstart")
    expected = 0.02 if file.stem == "folder_pretrained" else 0.03 if is_shared else 0.5
    assert aspil_jax.load_config(file).mine.rate == expected


@mock.patch.dict(METHODS)
@mock.patch.dict(FIELDS)
@mock.patch.dict("aspil_jax.config.fields._METHOD_SECTIONS")
def test_a_plugin_keeps_a_name_that_a_later_built_in_method_took():
    assert resolve_stored({"ranpac": {"rate": 1.0}}) == resolve({})
    extend.add_method("ranpac", lambda _: "mine", fields={"rate": 0.5})
    assert declare_method(resolve({"method": "ranpac"})) == "mine"


@mock.patch.dict(METHODS)
@mock.patch.dict(FIELDS)
@mock.patch.dict("aspil_jax.config.fields._METHOD_SECTIONS")
def test_a_plugins_workdir_is_never_taken_for_that_of_a_built_in_namesake(tmp_path):
    stored = {"method": "abd", "aspil": {}, "abd": {"beta": 2.0, "kd_weight": 0.0}}
    folder, earlier = Workdir(tmp_path), aspil_jax.load_config("quickstart.py")
    folder.write_json("config.json", stored)
    with pytest.raises(aspil_jax.InputError, match="Give the --plugin"):
        folder.require_own_method()

    extend.add_method("abd", lambda _: None, fields={"beta": 1.0, "kd_weight": 1.0})
    folder.require_own_method()
    own = [item for item in affecting_results(folder.stored_config()).items() if "abd" in item[0]]
    assert own == [("abd.beta", 2.0), ("abd.kd_weight", 0.0)]
    assert "rate" not in resolve(earlier).abd


def test_a_stored_config_may_hold_an_unloaded_plugins_fields_but_no_unknown_one_of_ours():
    assert resolve_stored({"unloaded": {"rate": 1.0}}) == resolve({})
    with pytest.raises(aspil_jax.InputError, match=r"no field 'wa\.later'"):
        resolve_stored({"wa": {"later": 1}})


def test_every_numeric_field_has_a_range():
    for name, field in FIELDS.items():
        if type(field.default) in (int, float) and name != "train.snapshot_seconds":
            for huge in ("1e308", "-1e308", "1" + "0" * 400):
                with pytest.raises(aspil_jax.InputError, match=f"{name} must be .*[0-9]"):
                    with_overrides(aspil_jax.default_config(), {name: huge})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train__batch_size": 2_000_000_000}, "from 2 to 65,536"),
        ({"model__width": 1_000_000}, "from 8 to 16,384"),
        ({"model__width": 10_000}, "parameters, and the limit"),
        ({"train__epochs": 1_000_000, "train__epoch_scale": 1000}, "steps, and the limit"),
    ],
)
def test_a_size_that_no_machine_could_run_is_refused(changes, message, tmp_path):
    with pytest.raises(aspil_jax.InputError, match=message):
        aspil_jax.train(tiny_config(method="replay", **changes), tmp_path / "run")
