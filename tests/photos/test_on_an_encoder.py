"""Every command on a model with a frozen encoder, which here is a tiny random ViT."""

import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
from baselines import config_of
from flax.traverse_util import flatten_dict
from lessons import (
    MONDAY,
    ON_FEATURES,
    TUESDAY,
    accuracy,
    as_arrays,
    assert_onnx_agrees,
    assert_same_model,
    files_of,
    unseen,
    write_folder,
)
from tiny import solved_config, tiny_config
from tiny_vit import timm_tensors, write_encoder

import aspil_jax
from aspil_jax.inference.encoding import Encoding
from aspil_jax.storage.workdir import Workdir

pytestmark = pytest.mark.slow

NEW = unseen(MONDAY | TUESDAY)


def test_it_learns_from_every_image_and_keeps_features_and_one_encoder(workdir, cli):
    snapshot = Workdir(workdir).snapshot()
    assert accuracy(aspil_jax.load(workdir), NEW) > 80
    assert snapshot.memory.images.shape == (250, 1, 1, 48)
    assert len(list(workdir.rglob("*.safetensors"))) == 1
    scored = json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])
    assert scored["scored_on"] == "left-out"
    assert 240 <= scored["images"] <= 250  # a few digits are near copies
    assert 85 < scored["accuracy"] == snapshot.results["final_accuracy"]


def test_the_answers_do_not_depend_on_the_order_or_grouping_of_the_calls(two_calls, tmp_path, cli):
    flags = [f"--workdir={tmp_path / 'model'}", f"--encoder={write_encoder(tmp_path / 'vit')}"]
    flags += [f"--config.{name}={value}" for name, value in ON_FEATURES.items()]
    half = {name: (digit, range(25)) for name, (digit, _) in MONDAY.items()}
    for number, classes in enumerate([TUESDAY, half, MONDAY]):
        status, _, errors = cli(
            "learn", *flags, f"--data={write_folder(tmp_path / str(number), classes)}"
        )
        assert (status, "--encoder" in errors) == (0, False), errors
    one, other = aspil_jax.load(two_calls), aspil_jax.load(tmp_path / "model")
    images, columns = as_arrays(NEW)[0], [other.class_names.index(name) for name in one.class_names]
    np.testing.assert_allclose(
        other.predict_proba(images)[:, columns], one.predict_proba(images), atol=1e-4
    )


def test_a_grown_folder_encodes_only_its_new_images_even_with_no_cache(
    workdir, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    grown = as_arrays(MONDAY | TUESDAY | {"seven": (7, range(3))})
    with mock.patch.object(
        Encoding, "computed", autospec=True, side_effect=Encoding.computed
    ) as spy:
        assert aspil_jax.learn(workdir, *grown).class_names[-1] == "seven"
    assert [len(call.args[1]) for call in spy.call_args_list] == [3]


def test_a_run_on_class_folders_reads_them_at_the_encoders_size(tmp_path):
    data = write_folder(tmp_path / "data", MONDAY | {"rare": (9, range(1))})
    changes = {
        "data__name": "folders",
        "data__dir": data,
        "data__task_sizes": (4,),
    }
    config = solved_config("simplecil", write_encoder(tmp_path / "vit"), **changes)
    assert aspil_jax.train(config, tmp_path / "run")["scored_on"] == "validation"
    assert aspil_jax.learn(tmp_path / "run", data).task == 1  # it knows every image


def test_the_export_holds_the_encoder(workdir, cli, tmp_path):
    assert cli("export", f"--workdir={workdir}", f"--out={tmp_path / 'model.jax'}")[0] == 0
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    images = as_arrays(NEW)[0][::20]
    expected = aspil_jax.load(workdir).predict_proba(images)
    np.testing.assert_allclose(exported.call(images)["probabilities"], expected, atol=5e-3)
    assert_onnx_agrees(aspil_jax.load(workdir), as_arrays(NEW)[0], tmp_path, 5e-3)


def test_report_undo_and_a_new_start_with_another_encoder(workdir, cli, tmp_path):
    assert cli("report", workdir, f"--out={tmp_path / 'report'}")[0] == 0
    assert (tmp_path / "report/figures/01-model-confusion.png").is_file()
    other, before = write_encoder(tmp_path / "vit", tensors=timm_tensors(seed=1)), files_of(workdir)
    with pytest.raises(aspil_jax.InputError, match=r"model\.encoder: "):
        aspil_jax.learn(workdir, *as_arrays(NEW), encoder=other)
    with pytest.raises(aspil_jax.InputError, match=r"ranpac\.width: "):
        aspil_jax.learn(workdir, *as_arrays(NEW), overrides={"ranpac.width": 9})
    assert files_of(workdir) == before
    aspil_jax.undo(workdir)
    assert aspil_jax.load(workdir).class_names == sorted(MONDAY)
    aspil_jax.undo(workdir)
    aspil_jax.learn(
        workdir, *as_arrays({"one": (1, range(1))}), encoder=other, overrides=ON_FEATURES
    )
    assert aspil_jax.load(workdir).predict(as_arrays(NEW)[0][:1]) == ["one"]


def test_a_damaged_encoder_is_named(workdir, cli):
    (file,) = workdir.glob("checkpoints/*.safetensors")
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    status, _, errors = cli("eval", f"--workdir={workdir}")
    assert (status, str(file) in errors) == (2, True)


def test_a_run_stops_at_its_time_limit_and_resumes_from_its_own_encoder(tmp_path, cli):
    encoder, workdir = write_encoder(tmp_path / "vit"), tmp_path / "run"
    config = solved_config("simplecil", encoder, **ON_FEATURES)
    while not Workdir(workdir).checkpoints.revisions():
        with pytest.raises(aspil_jax.TimeLimitError):
            aspil_jax.train(config, workdir, time_limit=0)
    shutil.rmtree(encoder)
    results = aspil_jax.train(config, workdir)
    scored = json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])
    assert (scored["scored_on"], scored["accuracy"]) == ("test", results["final_accuracy"])
    assert results["final_accuracy"] > 60


def test_aspil_isolates_channels_of_a_small_network_over_the_features(tmp_path):
    changes = {
        "model__width": 64,
        "data__task_sizes": (2, 3),
        "aspil__head_epochs": 0,
        **ON_FEATURES,
    }
    config = tiny_config(
        model__encoder=write_encoder(tmp_path / "vit"), aspil__head="linear", **changes
    )
    with pytest.warns(UserWarning, match="data.augment has no effect"):
        results = aspil_jax.train(config, tmp_path / "run")
    assert min(results["accuracy_matrix"][-1]) > 70
    assert results["revived_kept"][-1] >= 10
    assert Workdir(tmp_path / "run").snapshot().memory.images.shape == (50, 1, 1, 48)


@pytest.mark.parametrize("method", ["abd", "foster", "derpp"])
def test_a_method_with_a_companion_or_stored_values_learns_from_features(tmp_path, method):
    small = {"data__task_sizes": (2, 3), "model__width": 64, "data__augment": "none", **ON_FEATURES}
    small |= {"model__backbone": "resnet10"}  # the quickstart's, which an encoder replaces
    config = config_of(method, model__encoder=write_encoder(tmp_path / "vit"), **small)
    assert min(aspil_jax.train(config, tmp_path / "run")["accuracy_matrix"][-1]) > 50


ADAPTED = ON_FEATURES | {"ranpac.adapter": True, "ranpac.adapter_rate": 0.01}


def test_the_adapter_learns_on_the_first_task_alone_and_changes_nothing_else(two_calls, tmp_path):
    encoder, workdir = write_encoder(tmp_path / "vit"), tmp_path / "model"
    aspil_jax.learn(workdir, *as_arrays(MONDAY), encoder=encoder, overrides=ADAPTED)
    model = aspil_jax.learn(workdir, *as_arrays(TUESDAY))
    first, last, frozen = (
        Workdir(workdir).snapshot(1),
        *(Workdir(path).snapshot() for path in (workdir, two_calls)),
    )
    assert (last.encoder.digest, last.results["steps"]) == (first.encoder.digest, [100, 0])
    adapted, before = (flatten_dict(one.encoder.variables) for one in (last, frozen))
    assert all(np.array_equal(adapted[path], before[path]) for path in before)
    assert {path[2] for path in adapted.keys() - before.keys()} == {"adapter"}

    def separation(snapshot):
        features, labels = snapshot.memory.of_classes(0, 3)
        within = np.mean([np.float32(features[labels == c]).var(0).sum() for c in range(3)])
        return 1 - within / np.float32(features).var(0).sum()

    assert separation(last) > separation(frozen) + 0.1
    assert accuracy(model, NEW) > 70


def test_a_run_resumes_inside_the_adapters_stage_and_after_it(tmp_path):
    config = aspil_jax.load_config("folder_encoder.py")
    config.update_from_flattened_dict(ADAPTED | {"ranpac.adapter_epochs": 1})
    config.data.name, config.data.task_sizes, config.data.train_per_class = "digits", (2, 2), 40
    config.model.encoder, stops = str(write_encoder(tmp_path / "vit")), set()
    while not Workdir(tmp_path / "stopped").checkpoints.revisions():
        with pytest.raises(aspil_jax.TimeLimitError) as stop:
            aspil_jax.train(config, tmp_path / "stopped", time_limit=0)
        stops |= {word for word in ("adapt", "encoding") if word in str(stop.value)}
    assert stops == {"adapt", "encoding"}
    for name in ("stopped", "whole"):
        aspil_jax.train(config, tmp_path / name)
    assert_same_model(tmp_path / "stopped", tmp_path / "whole")


def test_a_logistic_term_is_saved_edited_and_exported(two_calls, tmp_path):
    changes, images = ON_FEATURES | {"ranpac.logistic_weight": 0.5}, as_arrays(NEW)[0]
    encoder, data = write_encoder(tmp_path / "vit"), write_folder(tmp_path / "a", MONDAY | TUESDAY)
    model = aspil_jax.learn(tmp_path / "model", data, encoder=encoder, overrides=changes)
    answers = aspil_jax.load(tmp_path / "model").predict_proba(images)
    np.testing.assert_allclose(answers, model.predict_proba(images), atol=1e-4)
    plain = aspil_jax.load(two_calls).predict_proba(images)
    assert np.abs(answers.max(1) - plain.max(1)).max() > 0.05
    assert_onnx_agrees(aspil_jax.forget(tmp_path / "model", model.class_names[0]), images, tmp_path)

    aspil_jax.train(solved_config("ranpac", encoder, **changes), tmp_path / "run")
    assert Workdir(tmp_path / "run").snapshot().head.direct_kernel.shape == (48, 7)
