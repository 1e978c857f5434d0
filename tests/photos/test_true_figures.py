"""Copies and shoots do not flatter a model's figures, and its probabilities are calibrated."""

import io
import itertools
import json

import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, as_arrays, divided, write_folder
from PIL import Image, ImageOps

import aspil_jax
from aspil_jax.data import near_copies
from aspil_jax.incremental.metrics import calibration_error
from aspil_jax.storage.workdir import Workdir


def photos(count, seed=0):
    """Smooth random pictures, which no label can be learned from."""
    noise = np.random.default_rng(seed).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(one).resize((60, 60), Image.Resampling.BICUBIC) for one in noise]


def saved_again(photo):
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return Image.open(jpeg)


COPIES = [saved_again, ImageOps.mirror, lambda photo: photo.crop((3, 2, 58, 57))]


def results_of(workdir):
    return Workdir(workdir).snapshot().results


@pytest.mark.parametrize("copy", COPIES)
def test_sketches_pair_each_copy_with_its_photo_and_with_no_other(copy):
    both = [*photos(40), *map(copy, photos(40))]
    sketches = near_copies.as_array([near_copies.sketch_of(np.asarray(one)) for one in both])
    groups = near_copies.connected(
        80, near_copies.alike_sketches(sketches, np.arange(80) % 2, {0, 1})
    )
    assert groups.tolist() == [*range(40)] * 2


def test_copies_from_any_call_leave_the_figure_within_its_noise(teach, tmp_path):
    labels, low = list("ab") * 20, {"ranpac.penalty": 0.01}
    teach(photos(40), labels, overrides=low)
    for copy in COPIES:
        teach(list(map(copy, photos(40))), labels, overrides=low)
    results = results_of(tmp_path / "model")
    alone = results["intervals"][0]["overall"]
    assert [one["overall"]["images"] for one in results["intervals"]] == [40] * 4
    assert all(alone["low"] < accuracy < alone["high"] < 80 for accuracy in results["accuracy"])
    assert aspil_jax.load(tmp_path / "model").predict_proba(photos(40, seed=1)).max(1).mean() < 0.7


def test_a_validation_image_that_copies_a_training_image_is_not_scored(teach, tmp_path, cli):
    for number, photo in enumerate(photos(12)):
        split, name = "train" if number < 8 else "val", "ab"[number % 2]
        for folder, image in ((split, photo), ("val", COPIES[2](photo))):
            (tmp_path / "d" / folder / name).mkdir(parents=True, exist_ok=True)
            image.save(tmp_path / "d" / folder / name / f"{number}-{image.width}.png")
    teach(tmp_path / "d")
    teach(tmp_path / "d/train", workdir="moved")
    teach(tmp_path / "d/val", workdir="moved")
    teach(tmp_path / "d", workdir="moved")  # these files have now gone to val/
    for name, flags in itertools.product(("model", "moved"), ([], [f"--data={tmp_path / 'd'}"])):
        output = cli("eval", f"--workdir={tmp_path / name}", "--format=json", *flags)[1]
        scored = json.loads(output)
        assert (scored["scored_on"], scored["intervals"]["accuracy"]["images"]) == ("validation", 4)


def test_a_lists_groups_are_left_out_together(teach, tmp_path):
    data = write_folder(tmp_path / "d", {"a": (0, range(12)), "b": (1, range(12))})
    files = sorted(data.glob("*/*.png"))
    lines = [f"{file},{file.parent.name},visit {n % 3}" for n, file in enumerate(files)]
    (listed := tmp_path / "list.csv").write_text("\n".join(["path,label,group", *lines]))
    teach(data)
    teach(listed)
    assert [one["overall"]["images"] for one in results_of(tmp_path / "model")["intervals"]] == [
        24,
        6,
    ]
    assert np.bincount(divided(listed).test.labels).tolist() == [4, 4]


def test_a_wrong_label_shows_in_spite_of_its_copy(teach, tmp_path, cli):
    data = write_folder(tmp_path / "d", {"a": (0, range(8)), "b": (1, range(8))})
    wrong = np.array(Image.open((data / "a/0.png").rename(data / "b/wrong.png")))
    Image.fromarray(wrong // 2 * 2).save(data / "b/wrong again.png")
    teach(data, overrides={"ranpac.penalty": 0.001})
    page = tmp_path / "page.html"
    cli("eval", f"--workdir={tmp_path / 'model'}", f"--data={data}", f"--mistakes={page}")
    assert all(name in page.read_text("utf-8") for name in ("wrong.png", "wrong again.png"))


def test_validation_images_set_the_confidence_and_the_threshold(teach, tmp_path, cli):
    def another_visit(images):
        return np.roll(images, 1, 2)

    data = write_folder(tmp_path / "d/train", MONDAY).parent
    output = cli("eval", f"--workdir={teach(data, workdir='b') and tmp_path / 'b'}")[1]
    assert "left-out images come from the photos that you taught" in output
    for number, (image, name) in enumerate(
        zip(
            *as_arrays({name: (n, range(60, 130, 2)) for name, (n, _) in MONDAY.items()}),
            strict=True,
        )
    ):
        (data / "val" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(another_visit(image[None])[0]).save(data / "val" / name / f"{number}.png")
    images, names = as_arrays({name: (n, range(61, 130, 2)) for name, (n, _) in MONDAY.items()})
    found = []
    for model in (aspil_jax.load(tmp_path / "b"), teach(data)):
        labels = np.array([model.class_names.index(name) for name in names])
        logits = np.log(model.predict_proba(another_visit(images)))
        rejected = model.predict(another_visit(images), reject=0.1).count(None) / len(names)
        found.append((-logits[np.arange(len(labels)), labels].mean(), rejected))
    (loss_before, rejected_before), (loss, rejected) = found
    assert loss < 0.7 * loss_before
    assert rejected < 0.25 < rejected_before


def test_a_network_from_scratch_is_calibrated_on_its_held_out_images(taught):
    model, snapshot = aspil_jax.load(taught("replay")), Workdir(taught("replay")).snapshot()
    images, labels = snapshot.held_out_set.held_out
    logits = np.log(model.predict_proba(images).astype(float))
    recorded = snapshot.results["calibration_error"][-1]
    assert calibration_error(logits, labels) == pytest.approx(recorded, abs=0.01)
    assert calibration_error(logits / snapshot.logit_scale, labels) > recorded
    assert model.class_names == sorted(MONDAY) + sorted(TUESDAY)
