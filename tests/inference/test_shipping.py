"""What a user does with an export of a model on an encoder."""

import os
import re
import shutil
import signal
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
import tifffile
from lessons import MONDAY, ON_FEATURES, TUESDAY, as_arrays, digit_images, unseen, write_folder
from PIL import Image, ImageOps
from tiny import ROOT, output_of, python
from tiny_vit import write_encoder

import aspil_jax

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S)


def awkward_photos(folder, bits):
    digit = Image.fromarray(digit_images(1, [100])[0]).resize((45, 20))
    grey, exif = np.asarray(digit.convert("L"), np.uint16), Image.Exif()
    exif[0x0112] = 6  # the orientation
    digit.save(folder / "wide.png")
    digit.resize((3, 7)).save(folder / "tiny.png")
    for suffix in ("jpg", "png", "tiff"):
        digit.resize((30, 20)).convert("L").save(folder / f"rotated.{suffix}", exif=exif)
    transparent = Image.new("RGB", digit.size)
    transparent.putalpha(ImageOps.invert(digit.convert("L")))
    transparent.save(folder / "transparent.png")
    digit.quantize(8).save(folder / "palette.png", transparency=0)
    Image.fromarray(grey << (bits - 8) | 5).save(folder / "deep.png")
    tifffile.imwrite(folder / "deep.tiff", grey << (bits - 8), byteorder=">")
    if bits == 16:
        tifffile.imwrite(folder / "colour.tiff", np.uint16(digit) * 257, photometric="rgb")
    return sorted(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "bits"), [("crop", 16), ("pad", 12), ("stretch", 16)])
def test_the_manuals_example_answers_as_predict_does(tmp_path, monkeypatch, capsys, fit, bits):
    monkeypatch.chdir(tmp_path)
    overrides = ON_FEATURES | {"data.fit": fit, "data.bit_depth": bits % 16}
    encoder = write_encoder(tmp_path / "vit")
    model = aspil_jax.learn("shop", *as_arrays(MONDAY), encoder=encoder, overrides=overrides)
    model.export("model.onnx")
    (folder := Path("photos")).mkdir()
    for file in awkward_photos(folder, bits):
        shutil.copy(file, "photo.png")
        capsys.readouterr()
        exec(EXAMPLE, names := {})
        (found,) = names["session"].run(["probabilities"], names["inputs"])
        np.testing.assert_allclose(found, model.predict_proba(file), atol=0.01, err_msg=file.name)
        assert capsys.readouterr().out == f"{model.predict(file, reject=0.05)[0] or 'unknown'}\n"


def test_the_manuals_example_needs_no_jax(workdir, tmp_path):
    aspil_jax.load(workdir).export(tmp_path / "model.onnx", int8=True)
    Image.fromarray(as_arrays(MONDAY)[0][0]).save(tmp_path / "photo.png")
    setting = f"import os, sys; sys.modules.update(jax=None); os.chdir({str(tmp_path)!r})\n"
    assert output_of(python("-c", setting + EXAMPLE)) == "=1+1\n"
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()[0].shape[1:3] == [
        8,
        8,
    ]


def test_a_jax_export_takes_any_size_and_names_no_file(workdir, tmp_path):
    model, photo = aspil_jax.load(workdir), digit_images(3, [100])[0].repeat(5, 0).repeat(3, 1)
    jax.config.update("jax_traceback_in_locations_limit", 10)  # JAX's default
    try:
        model.export(file := tmp_path / "model.jax")
    finally:
        jax.config.update("jax_traceback_in_locations_limit", 0)
    assert os.fsencode(ROOT) not in file.read_bytes()
    found = jax.export.deserialize(bytearray(file.read_bytes())).call(photo[None])
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(photo), atol=0.01)


def test_data_reports_how_often_the_file_agrees(workdir, cli, tmp_path, monkeypatch):
    data = write_folder(tmp_path / "data", unseen(TUESDAY))
    flags = "export", f"--workdir={workdir}", f"--out={tmp_path / 'a.onnx'}", f"--data={data}"
    assert "as the model does on 60 of 60 images (100.0%)" in cli(*flags)[1]
    monkeypatch.setattr("aspil_jax.inference.onnx.int8._FEWEST_IN_INT8", 0)
    monkeypatch.setattr("aspil_jax.inference.onnx.int8._LARGEST", 0.3)
    assert int(re.search(r"(\d+) of 60", cli(*flags, "--int8")[1])[1]) < 60


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out=a.jax", "--int8"], "Name it a.onnx"),
        (["--out=a.onnx", "--data=empty"], "Found no image in empty"),
        (["--out=a.onnx", "--data=absent"], "absent"),
    ],
)
def test_a_wrong_flag_writes_nothing(workdir, cli, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    status, _, errors = cli("export", f"--workdir={workdir}", *flags)
    assert (status, message in errors, list(tmp_path.glob("a.*"))) == (2, True, [])


@pytest.mark.parametrize(("number", "drafts"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_killed_write_leaves_no_draft_past_the_next_export(workdir, tmp_path, number, drafts):
    killed = f"""
import pathlib, signal
from aspil_jax.system.atomic import replacing
with replacing(pathlib.Path({str(tmp_path / "a[1].onnx")!r})) as draft:
    draft.write_text("half")
    signal.raise_signal({int(number)})
"""
    assert python("-c", killed).wait() == -number
    assert len(list(tmp_path.glob(".draft*"))) == drafts
    (other := tmp_path / ".draft-1-b-a[1].onnx").touch()
    aspil_jax.load(workdir).export(tmp_path / "a[1].onnx")
    assert list(tmp_path.glob(".draft*")) == [other]


def test_one_call_gives_label_probability_and_unknown(workdir):
    model, images = aspil_jax.load(workdir), as_arrays(unseen(TUESDAY | {"new": (7, ())}))[0]
    labels, chances, unknown = zip(*model.classify(images, reject=0.2), strict=True)
    assert list(labels) == model.predict(images)
    assert list(chances) == list(model.predict_proba(images).max(1))
    assert list(unknown) == [name is None for name in model.predict(images, reject=0.2)]
    assert 0 < sum(unknown) < len(images)
    assert not any(one.unknown for one in model.classify(images, reject=0))
    assert model.classify(images[0])[0].probability == pytest.approx(chances[0], abs=0.01)
