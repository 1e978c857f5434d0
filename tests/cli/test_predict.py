import csv
import io
import json
import os

import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, accuracy, as_arrays, digit_images, unseen, write_folder
from PIL import Image

import aspil_jax
from aspil_jax.data import decoding

NEW = unseen(MONDAY | TUESDAY)


@pytest.fixture
def predict(taught, cli):
    workdir = taught("aspil")
    return lambda *words: cli("predict", f"--workdir={workdir}", *words)


def test_json_gives_what_python_gives_for_paths_and_for_arrays(taught, predict, tmp_path):
    model, folder = aspil_jax.load(taught("aspil")), write_folder(tmp_path, NEW)
    status, output, _ = predict(folder / "<b>", "--format=json", "--top_k=9", folder / "=1+1/0.png")
    entries = json.loads(output)
    paths = [entry["path"] for entry in entries]
    assert (status, paths[-1], len(paths)) == (0, str(folder / "=1+1/0.png"), 31)
    probabilities = model.predict_proba(np.stack([Image.open(path) for path in paths]))
    np.testing.assert_array_equal(model.predict_proba(paths), probabilities)
    assert [entry["label"] for entry in entries] == model.predict(paths)
    assert [entry["probability"] for entry in entries] == probabilities.max(1).tolist()
    ranked = sorted(zip(probabilities[0], model.class_names, strict=True), reverse=True)
    assert entries[0]["top_k"] == [{"label": n, "probability": p} for p, n in ranked]
    assert model.predict(paths[-1]) == ["=1+1"]


def test_names_stay_text_in_csv_and_on_the_terminal(predict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=SUM(1,2).png", '@a "b".png', "red\x1b[31m\n.png", os.fsdecode(b"\xff.png")]
    for name in names:
        Image.fromarray(digit_images(0, [0])[0]).save(name)
    heading, *rows = csv.reader(io.StringIO(predict("--format=csv", "--top_k=2", *names)[1]))
    assert heading == ["path", "label", "probability", "label_2", "probability_2"]
    escaped = [r"red\x1b[31m\n.png", r"\udcff.png"]
    assert [row[0] for row in rows] == ["'=SUM(1,2).png", '\'@a "b".png', *escaped]
    assert {row[1] for row in rows} == {"'=1+1"}
    lines = predict(*names)[1].splitlines()
    assert [line.partition("%  ")[2] for line in lines] == names[:2] + escaped
    assert all(line.startswith("=1+1 ") for line in lines)
    assert [entry["path"] for entry in json.loads(predict("--format=json", *names)[1])] == names


def test_an_unreadable_image_is_named_and_the_others_are_answered(predict, tmp_path):
    write_folder(tmp_path, {"a": (0, range(3))})
    (tmp_path / "a" / "1.png").write_text("damaged")
    for flags, expected in ([], 2), (["--skip_unreadable"], 0):
        status, output, errors = predict("--format=json", tmp_path, *flags)
        assert (status, len(json.loads(output)), "1.png: damaged" in errors) == (expected, 2, True)
    (tmp_path / "empty").mkdir()
    assert predict(tmp_path / "empty")[:2] == (2, "")


def test_a_large_folder_is_answered_a_batch_at_a_time(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_BATCH", 20)
    decode, decoded, seen_at_print = decoding.Decoder._decode, [], []
    monkeypatch.setattr(decoding.Decoder, "_decode", lambda *a: decoded.append(1) or decode(*a))
    monkeypatch.setattr("builtins.print", lambda *_, **__: seen_at_print.append(len(decoded)))
    predict(write_folder(tmp_path, {"a": (0, range(60))}))
    assert seen_at_print == [20] * 20 + [40] * 20 + [60] * 20


def test_eval_scores_a_folder_and_leaves_out_unknown_classes(taught, cli, tmp_path):
    workdir, folder = taught("aspil"), write_folder(tmp_path / "all" / "test", NEW)
    write_folder(tmp_path / "all" / "train", {"other": (9, range(1))})
    command = ["eval", f"--workdir={workdir}", "--format=json"]
    scored = json.loads(cli(*command, f"--data={folder.parent}")[1])
    model = aspil_jax.load(workdir)
    assert (scored["scored_on"], scored["images"]) == ("test", 149)  # one copies a taught digit
    scored = json.loads(cli(*command, f"--data={folder}")[1])
    assert scored["images"] == len(as_arrays(NEW)[1])
    assert scored["accuracy"] == pytest.approx(accuracy(model, NEW))
    assert scored["per_task"] == pytest.approx(
        [accuracy(model, unseen(c)) for c in (MONDAY, TUESDAY)]
    )
    assert scored["per_class"]["<b>"] == pytest.approx(accuracy(model, {"<b>": NEW["<b>"]}))

    _, output, errors = cli(*command, f"--data={folder}", "--task=1")
    assert (json.loads(output)["images"], "Leaving out 2 classes" in errors) == (90, True)
    status, _, errors = cli(*command, f"--data={folder.parent / 'train'}")
    assert (status, "no image of a class that the model has learned" in errors) == (2, True)
