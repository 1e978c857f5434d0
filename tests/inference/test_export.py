import json

import jax
import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, as_arrays, assert_onnx_agrees, unseen

import aspil_jax
from aspil_jax.inference import exports
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.workdir import Workdir


@pytest.mark.parametrize("method", ["aspil", "icarl"])
def test_an_export_gives_the_models_logits_for_any_batch(taught, tmp_path, method):
    model, images = aspil_jax.load(taught(method)), as_arrays(unseen(MONDAY | TUESDAY))[0]
    model.export(tmp_path / "model.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    for batch in (images[:1], images):
        outputs = exported.call(batch)
        np.testing.assert_allclose(outputs["logits"], model._scored(batch).logits, atol=1e-4)
        np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(batch), atol=1e-5)
    assert json.loads(bytes(np.asarray(outputs["class_names"]))) == model.class_names


def test_the_free_channels_are_gone_from_the_file(taught, cli, tmp_path):
    snapshot, file = Workdir(taught("aspil")).snapshot(), tmp_path / "model.jax"
    assert cli("export", f"--workdir={taught('aspil')}", f"--out={file}")[0] == 0
    narrow = exports.without_free_channels(snapshot).variables["params"]
    assert len(narrow["head"]["kernel"]) == snapshot.regions["last"].sum() < 64
    whole = exports.as_jax(snapshot, exports.classifying(snapshot, Predictor(snapshot), None))
    assert file.stat().st_size < 0.9 * len(whole)


@pytest.mark.parametrize("method", ["aspil", "icarl"])
def test_onnx_gives_the_answers_of_a_model_with_merged_classes(copy_of, tmp_path, method):
    model = aspil_jax.merge(copy_of(method), ["<b>", "麻雀"], "both")
    assert_onnx_agrees(model, as_arrays(unseen(MONDAY | TUESDAY | {"x": (8, ())}))[0], tmp_path)


def test_only_an_earlier_export_is_overwritten(taught, tmp_path):
    model = aspil_jax.load(taught("icarl"))
    (tmp_path / "notes.txt").write_text("a user's own notes")
    for name, message in [
        ("notes.txt", "not an export"),
        ("", "not an export"),
        ("a/b", "no folder"),
    ]:
        with pytest.raises(aspil_jax.InputError, match=message):
            model.export(tmp_path / name)
    for name in ("model.jax", "model.onnx") * 2:
        model.export(tmp_path / name)
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "model.jax",
        "model.onnx",
        "notes.txt",
    ]
