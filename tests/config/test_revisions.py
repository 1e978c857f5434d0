"""A command that began a run under an earlier revision of its recipe still resumes it."""

import json
import warnings
import zipfile

import chex
import pytest
from flax import traverse_util
from lessons import MONDAY, as_arrays, assert_same_model
from tiny import OVERRIDES, ROOT

import aspil_jax
from aspil_jax.config.fields import may_belong_to_a_plugin
from aspil_jax.config.learn_command import learning_config
from aspil_jax.config.revisions import earlier_recipe
from aspil_jax.config.values import differences, flatten, lasting_settings, resolve, with_overrides
from aspil_jax.experiment.progress import Progress
from aspil_jax.storage.workdir import Workdir
from aspil_jax.sweeps.catalogue import all_sweeps
from aspil_jax.sweeps.run import plan_jobs

# Each bundled config of commit 343bd26, by how it differed from cifar100.py. It is never remade.
RELEASED = json.loads((ROOT / "tests/fixtures/configs_of_revision_1.json").read_text())
SMALL = {"model.backbone": "two_layers", "train.snapshot_seconds": "0", "train.epochs": "2"}


def bundled(name, **overrides):
    return resolve(with_overrides(aspil_jax.load_config(name), overrides))


def released(name, **overrides):
    values = traverse_util.unflatten_dict(RELEASED["cifar100.py"] | RELEASED[name], sep=".")
    return resolve(with_overrides(resolve(values), overrides))


def settings(config):
    """Leaves out the methods that no released run can have used."""
    values = flatten(config).items()
    return {k: v for k, v in values if "recipe" not in k and not may_belong_to_a_plugin(k)}


def kept(then, now):
    with pytest.warns(UserWarning, match="keeps it"):
        return with_overrides(now, earlier_recipe(then, now))


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.parametrize("typed", [{}, {"aspil.revived_gamma": "1.0"}, {"train.momentum": "0"}])
def test_each_bundled_config_leads_back_to_its_released_values(name, typed):
    """This fails if a bundled config changes without an entry in recipe_changes.py."""
    then, now = released(name, **typed), bundled(name, **typed)
    recorded = kept(then, now)
    assert settings(recorded) == settings(then)
    assert kept(recorded, now) == recorded
    assert (recorded.train.recipe_revision, now.train.recipe_revision > 1) == (1, True)


@pytest.mark.parametrize("name", ["cifar100_cpu", "folder", "quickstart"])
@pytest.mark.parametrize("typed", [{}, {"method": "wa"}, {"aspil.old_ratio": "0.6", "seed": "3"}])
def test_a_run_that_predates_muon_keeps_revision_0(name, typed):
    then, now = released(f"{name}_sgd.py", **typed), bundled(f"{name}.py", **typed)
    recorded = kept(then, now)
    assert (settings(recorded), recorded.train.recipe_revision) == (settings(then), 0)
    assert kept(recorded, now) == recorded
    other = bundled(f"{name}_sgd.py", **typed)  # either name resumes it, in any order
    with warnings.catch_warnings(action="ignore"):
        recorded = with_overrides(other, earlier_recipe(recorded, other))
    assert settings(recorded) == settings(kept(recorded, now)) == settings(then)


def test_the_flag_runs_an_earlier_revision_and_refuses_a_later_one():
    typed = {"aspil.ranking": "use"}
    earlier = bundled("cifar100.py", **typed, **{"train.recipe_revision": "1"})
    assert settings(earlier) == settings(released("cifar100.py", **typed))
    with pytest.raises(aspil_jax.InputError, match="Give a later one with --config"):
        learning_config(released("folder.py"), None, {"train.recipe_revision": 2})


def test_learn_resets_an_earlier_override_to_the_value_of_the_kept_revision():
    stored = released("folder.py", **{"aspil.revived_gamma": "0.7"})
    with pytest.warns(UserWarning, match="keeps it"):
        config = learning_config(stored, bundled("folder.py"), {})
    assert settings(config) == settings(released("folder.py"))


@pytest.mark.parametrize("typed", [{"seed": "1"}, {"aspil.revived_gamma": "0.6"}])
def test_a_change_of_the_users_own_is_not_undone(typed):
    then, now = released("quickstart.py"), bundled("quickstart.py", **typed)
    assert differences(then, kept(then, now), "", "").keys() == typed.keys()


@pytest.mark.parametrize(
    "then", [("quickstart_sgd.py", {}), ("quickstart.py", {"aspil.ranking": "gamma"})]
)
def test_a_recorded_revision_is_believed_whatever_the_values(then):
    assert earlier_recipe(bundled(then[0], **then[1]), bundled("quickstart.py")) == {}


def test_a_baseline_hears_nothing_of_a_revision_to_aspil():
    then, now = (load("cifar100.py", method="icarl") for load in (released, bundled))
    with warnings.catch_warnings(action="error"):
        assert settings(with_overrides(now, earlier_recipe(then, now))) == settings(then)


@pytest.mark.parametrize("began", ["quickstart_sgd.py", "quickstart.py"])
@pytest.mark.slow
def test_the_same_command_finishes_the_run_as_it_began(began, tmp_path):
    typed = OVERRIDES | SMALL | {"data.task_sizes": "2"}
    aspil_jax.train(released(began, **typed), tmp_path / "whole")
    with pytest.raises(aspil_jax.TimeLimitError):
        aspil_jax.train(released(began, **typed), tmp_path / "stopped", time_limit=0)
    file = tmp_path / "stopped" / "config.json"
    stored = json.loads(file.read_text())
    del stored["train"]["recipe"], stored["train"]["recipe_revision"], stored["model"]["slm_start"]
    file.write_text(json.dumps(stored))
    for _ in ("unfinished", "finished"):
        with pytest.warns(UserWarning, match="of the recipe quickstart, and keeps it"):
            aspil_jax.train(bundled("quickstart.py", **typed), tmp_path / "stopped")
    chex.assert_trees_all_equal(
        *(Workdir(tmp_path / name).snapshot().variables for name in ("whole", "stopped"))
    )


def test_a_sweep_goes_on_with_the_runs_that_it_began(tmp_path):
    def plan():
        return plan_jobs(all_sweeps()["table7"], "reduced", [0], {}, tmp_path)

    folder, then = Workdir(plan()[1].workdir), released("cifar100_cpu_sgd.py")
    (folder.path / "checkpoints/rolling/1").mkdir(parents=True)
    folder.write_json("config.json", then.to_dict())
    with pytest.warns(UserWarning, match="keeps it"):
        fresh, begun = plan()
    assert settings(begun.config) == settings(then)
    assert differences(then, fresh.config, "", "").keys() == {"aspil.margin_weight"}


@pytest.mark.slow
def test_a_stopped_first_learn_goes_on_with_its_work(tmp_path, monkeypatch):
    typed = SMALL | {"data.image_size": "8", "model.width": "8", "data.augment": "none"}
    data, then = as_arrays(MONDAY), released("folder.py", **typed)
    aspil_jax.learn(tmp_path / "whole", *data, config=then)
    stages = []

    def start_stage(self, task, stage):
        stages.append(stage)
        if stages == ["initialise", "split"]:
            monkeypatch.setattr(Progress, "epoch", lambda *_: 1 / 0)

    monkeypatch.setattr(Progress, "start_stage", start_stage)
    epoch = Progress.epoch
    with pytest.raises(ZeroDivisionError):
        aspil_jax.learn(tmp_path / "stopped", *data, config=then)
    monkeypatch.setattr(Progress, "epoch", epoch)
    with pytest.warns(UserWarning, match="revision 1 of the recipe folder"):
        aspil_jax.learn(tmp_path / "stopped", *data, overrides=typed)
    assert stages == ["initialise", "split", "split"]
    assert_same_model(tmp_path / "whole", tmp_path / "stopped")


@pytest.mark.parametrize("began", ["folder_sgd.py", "folder.py"])
@pytest.mark.parametrize("typed", [{}, {"train.epochs": 20}, {"aspil.ranking": "use"}])
def test_learn_keeps_the_earlier_revision_and_what_is_typed(began, typed):
    with pytest.warns(UserWarning, match="of the recipe folder, and keeps it"):
        config = learning_config(released(began), bundled("folder.py"), typed)
    assert differences(released(began), config, "", "").keys() == typed.keys()


def test_learn_names_the_flag_that_takes_the_new_revision_and_the_network_stays():
    stored, given = released("folder_sgd.py"), bundled("folder.py")
    with pytest.warns(UserWarning, match="add --config.train.recipe_revision=2"):
        learning_config(stored, given, {})
    moved = learning_config(stored, given, {"train.recipe_revision": 2})
    assert differences(moved, given, "", "").keys() == {"model.slm_start", "model.gbf_start"}
    with pytest.raises(aspil_jax.InputError, match="keeps its method and network"):
        learning_config(stored, None, {"model.slm_start": "responsive"})


def test_asking_learn_for_muon_gives_revision_1():
    with pytest.warns(UserWarning, match="revision 1"):
        config = learning_config(
            released("folder_sgd.py"), bundled("folder.py"), {"train.optimiser": "muon"}
        )
    assert settings(config) == settings(released("folder.py"))


def test_a_field_added_since_format_1_keeps_a_stopped_learns_fingerprint():
    with zipfile.ZipFile(ROOT / "tests/fixtures/format1.zip") as archive:
        stored = json.loads(archive.read("workdir/config.json"))
    assert lasting_settings(resolve(stored)).keys() <= flatten(stored).keys()
    assert lasting_settings(bundled("folder.py"))["train.optimiser"] == "muon"
