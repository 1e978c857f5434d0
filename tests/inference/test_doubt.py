"""Rejecting untaught classes, the page of mistakes, and the intervals."""

import json
import re

import numpy as np
import pytest
from lessons import MONDAY, ON_FEATURES, TUESDAY, as_arrays, unseen, write_folder
from tiny_vit import write_encoder

import aspil_jax
from aspil_jax.incremental.metrics import Scores

TAUGHT = unseen(MONDAY | TUESDAY)
UNTAUGHT = unseen({str(digit): (digit, ()) for digit in range(5, 10)})


def assert_rejects(model):
    taught, untaught = (
        np.mean([name is None for name in model.predict(as_arrays(classes)[0], reject=0.2)])
        for classes in (TAUGHT, UNTAUGHT)
    )
    assert 0.05 < taught < 0.4
    assert untaught > taught + 0.15


def test_a_trained_network_rejects_by_its_held_out_images(taught):
    assert_rejects(model := aspil_jax.load(taught("aspil")))
    with pytest.warns(UserWarning, match=r"only \d\d images"):
        model.predict([], reject=0.01)


def test_a_closed_form_head_rejects_in_every_format(two_calls, cli, tmp_path):
    assert_rejects(model := aspil_jax.load(two_calls))
    data = write_folder(tmp_path, UNTAUGHT)
    expected = model.predict(data, reject=0.05)
    assert 0 < expected.count(None) < len(expected)
    table, text, rows = (
        cli("predict", f"--workdir={two_calls}", "--reject", data, f"--format={form}")[1]
        for form in ("table", "json", "csv")
    )
    assert [entry["label"] for entry in json.loads(text)] == expected
    assert table.count("unknown  ") == rows.count(".png,,") == expected.count(None)
    for share in (0, 1, "much", True):
        with pytest.raises(aspil_jax.InputError, match="above 0 and below 1"):
            model.predict(data, reject=share)


@pytest.mark.usefixtures("two_calls")  # whose compiled functions it shares
def test_the_page_shows_wrong_labels_that_the_head_has_fitted(cli, tmp_path):
    data = write_folder(tmp_path / "<i>", {"=1+1": (0, range(5)), "<b>": (1, range(7))})
    (data / "=1+1/0.png").rename(data / "<b>/wrong.png")
    overrides, workdir = ON_FEATURES | {"ranpac.penalty": 0.001}, tmp_path / "model"
    aspil_jax.learn(workdir, data, encoder=write_encoder(tmp_path / "vit"), overrides=overrides)
    command = ["eval", f"--workdir={workdir}", f"--data={data}", f"--mistakes={tmp_path}/m.html"]
    for _ in range(2):
        status, output, errors = cli(*command)
    assert (status, "given 12 of these images before" in errors) == (0, True)
    assert re.search(r"overall +100.00 \(76-100, n=12\)", output)
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert re.search(r"Given: <b>&lt;b&gt;</b><br>Predicted: <b>=1\+1</b>.*/wrong.png", page)
    assert (page.count("<img"), "<i>" in page) == (page.count('src="data:image/jpeg'), False)
    (tmp_path / "m.html").write_text("a user's own page")
    assert cli(*command)[0] == 2


def test_images_and_labels_score_as_their_folder_does(two_calls, tmp_path):
    model = aspil_jax.load(two_calls)
    assert model.evaluate(*as_arrays(TAUGHT)) == model.evaluate(write_folder(tmp_path, TAUGHT))


def test_the_interval_is_wilsons_and_widens_for_a_weighted_sample():
    labels = np.arange(16) // 8
    predicted = np.where(np.arange(16) % 3 == 1, labels, 1 - labels)
    plain = Scores.of(predicted, labels, [2]).interval()
    assert plain == pytest.approx({"images": 16, "low": 14.165, "high": 55.596}, abs=0.01)
    weighted = Scores.of(predicted, labels, [2], np.array([8, 800])).interval()
    assert weighted["high"] - weighted["low"] > 50
