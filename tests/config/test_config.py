import json
import re
import shutil
from unittest import mock

import numpy as np
import pytest
from tiny import ROOT, output_of, python, tiny_config

import aspil_jax
from aspil_jax import extend, recipes
from aspil_jax.config.fields import METHOD_SECTIONS, all_fields
from aspil_jax.config.values import (
    differences,
    flatten,
    resolve,
    resolve_stored,
    with_overrides,
)
from aspil_jax.methods import METHODS, declare_method
from aspil_jax.sweeps.comparison import comparison_jobs
from aspil_jax.sweeps.repeats import Repeats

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
    assert set(all_fields()) - listed == set()


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.name)
def test_a_copy_of_a_bundled_config_loads_alone(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copy(file, "cifar100.py")  # a name that other configs build on
    assert aspil_jax.load_config(copy) == recipes.bundled(file.name)


@pytest.mark.parametrize(
    "folder", ["", "configs/", f"{ROOT}/configs/"], ids=["bare", "near", "far"]
)
def test_a_bundled_config_loads_by_name_or_path(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert aspil_jax.load_config(f"{folder}cifar100_cpu_sgd.py").train.optimiser == "sgd"


@pytest.mark.parametrize("load", [aspil_jax.load_config, recipes.bundled])
def test_an_unknown_config_is_answered_with_the_bundled_ones(load):
    with pytest.raises(aspil_jax.InputError, match=r"cifar100_small\.py"):
        load("missing.py")


def test_the_defaults_are_the_recipe_that_the_results_were_measured_with():
    measured = recipes.bundled("cifar100_small.py")
    changed = differences(resolve({}), resolve(measured), "", "")
    sizes = {"model.backbone", "model.width", "model.stem", "train.epochs", "train.weight_decay"}
    assert changed.keys() == sizes


def test_the_muon_recipe_undoes_the_sgd_one():
    config = aspil_jax.default_config()
    recipes.use_sgd_recipe(config)
    assert config.train.optimiser == "sgd"
    recipes.use_muon_recipe(config)
    assert config == aspil_jax.default_config()


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.stem)
@pytest.mark.parametrize("method", ["wa", "bic", "split_and_bridge"])
def test_no_config_lets_weight_decay_outweigh_a_shrinking_cross_entropy(file, method):
    config = with_overrides(aspil_jax.load_config(file), {"method": method})
    assert declare_method(config).later_tasks[-1].weight_decay == 2e-4


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.encoder": "vit", "train.epochs": 999}, "train.epochs would have no effect"),
        ({"model.encoder": "vit", "train.mixup": 1}, "train.mixup would have no effect"),
        ({"model.encoder": "vit", "data.image_size": 112}, "reads images at its own size"),
        ({"model.encoder": "vit", "model.backbone": "vgg16"}, "takes the backbone's place"),
        ({"wa.rate": 1}, "aspil does not read wa.rate"),
        ({"method": "lwf", "memory.size": 9}, "lwf does not read memory.size"),
        ({"method": "lwf", "memory.per_class": 9}, "lwf does not read memory.per_class"),
        ({"method": "er", "memory.size": 9, "memory.per_class": 2}, "memory.per_class is 2"),
    ],
)
def test_learn_refuses_a_setting_that_nothing_reads(overrides, cause, tmp_path):
    with pytest.raises(aspil_jax.InputError, match=cause):
        aspil_jax.learn(tmp_path / "model", tmp_path / "data", overrides=overrides)
    assert not (tmp_path / "model").exists()


def test_an_experiment_on_an_encoder_refuses_a_flag_that_nothing_reads(cli, tmp_path):
    flags = ["--config=cifar100_pretrained.py", "--config.train.epochs=999"]
    status, _, errors = cli(*flags, f"--workdir={tmp_path}")
    assert (status, "ranpac finds its head in closed form" in errors) == (2, True)


@pytest.mark.parametrize(
    ("file", "changes", "unread"),
    [
        ("cifar100_pretrained.py", {"train.epochs": "999"}, "train.epochs"),
        ("cifar100_pretrained.py", {"data.image_size": "96"}, "data.image_size"),
        ("quickstart.py", {"data.image_size": "448"}, "data.image_size"),
        ("quickstart.py", {"memory.size": "77", "memory.per_class": "2"}, "memory.size"),
    ],
)
def test_train_and_sweeps_refuse_a_setting_that_nothing_reads(file, changes, unread, cli, tmp_path):
    config, cause = with_overrides(aspil_jax.load_config(file), changes), f"{unread} would have no"
    with pytest.raises(aspil_jax.InputError, match=cause):
        aspil_jax.train(config, tmp_path / "run")
    flags = [f"--config={file}", *(f"--config.{name}={value}" for name, value in changes.items())]
    status, _, errors = cli("sweep", *flags, f"--methods={config.method}", f"--workdir={tmp_path}")
    assert (status, cause in errors, list(tmp_path.iterdir())) == (2, True, [])


def test_a_sweep_takes_a_setting_that_one_of_its_methods_reads(tmp_path):
    file, changes = aspil_jax.load_config("cifar100_pretrained.py"), {"train.epochs": "999"}
    jobs = comparison_jobs(file, changes, ["ranpac", "icarl"], Repeats([0]), tmp_path)
    assert jobs[1].config.train.epochs == 999


def test_set_rates_reaches_every_method():
    config = aspil_jax.default_config()
    recipes.set_rates(config, 0.7)
    assert {value for name, value in flatten(config).items() if name.endswith(".rate")} == {0.7}


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.stem)
@mock.patch.dict(METHODS)
@mock.patch.dict(METHOD_SECTIONS)
def test_a_plugin_keeps_its_own_rate_unless_the_config_sets_all_rates(file):
    extend.add_method("mine", lambda _: None, fields={"rate": 0.5})
    shared = {"folder": 0.03, "quickstart": 0.03, "folder_pretrained": 0.02, "imagenet_r": 1e-3}
    assert aspil_jax.load_config(file).mine.rate == shared.get(file.stem, 0.5)


def test_a_stored_config_may_hold_an_unloaded_plugins_fields_but_no_unknown_one_of_ours():
    assert resolve_stored({"unloaded": {"rate": 1.0}}) == resolve({})
    with pytest.raises(aspil_jax.InputError, match=r"no field 'wa\.later'"):
        resolve_stored({"wa": {"later": 1}})


def test_a_stored_config_keeps_a_methods_fields_whatever_has_been_imported():
    code = "from aspil_jax.config.values import *; print(resolve_stored({'wa': {'rate': 7}}).wa)"
    assert "rate: 7.0" in output_of(python("-c", code))


def test_every_numeric_field_has_a_range():
    for name, field in all_fields().items():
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
