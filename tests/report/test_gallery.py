"""The pages that show why a model answered as it did."""

import re
from pathlib import Path

import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, as_arrays, unseen, write_folder

from aspil_jax.inference.explanation import Explainer
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.workdir import Workdir


def test_the_page_shows_the_nearest_taught_files_that_still_exist(teach, tmp_path, cli):
    teach(data := write_folder(tmp_path / "photos", {"<b>": (0, range(8)), "one": (1, range(8))}))
    command = ["predict", f"--workdir={tmp_path / 'model'}", f"--explain={tmp_path / 'why.html'}"]

    def shown():
        assert cli(*command, data / "<b>/0.png")[0] == 0
        page = (tmp_path / "why.html").read_text("utf-8")
        assert ("What decided" in page, "<b><b>" in page, "http" in page) == (True, False, False)
        return re.findall(r"Taught as <b>&lt;b&gt;</b><code>.*?/(\d+.png)</code>", page)

    first = shown()
    assert (len(first), "0.png" in first) == (3, False)
    (data / "<b>" / first[0]).unlink()
    (data / "<b>" / first[1]).write_bytes((data / "one/8.png").read_bytes())
    assert shown()[0] == first[2]
    Path(tmp_path / "why.html").write_text("a user's own page")
    assert cli(*command, data)[0] == 2


@pytest.mark.parametrize("kind", ["network", "head"])
def test_a_heat_map_lies_on_the_part_that_tells_the_classes_apart(kind, taught, teach, tmp_path):
    image = np.zeros((8, 8, 3), np.uint8)
    if kind == "head":
        noise = np.random.default_rng(0).integers(0, 40, (20, 8, 8, 3), np.uint8)
        noise[:10, :4, 4:] += 200
        teach(noise, ["lit"] * 10 + ["dark"] * 10)
        image, workdir = noise[0], tmp_path / "model"
    else:
        image[:, 4:], workdir = as_arrays(unseen(MONDAY | TUESDAY))[0][0, :, 4:], taught("replay")
        image[:, :4] = image[:, 4:].mean()  # plain, like the cover
    predictor = Predictor(Workdir(workdir).snapshot())
    (features,), (logits,) = predictor.of_pixels(image[None])
    heat = Explainer(predictor).heat_map(image, features, logits.argmax(), logits.argmin())
    assert np.unravel_index(heat.argmax(), heat.shape)[1] >= len(heat) // 2
    assert heat.max() > 0
