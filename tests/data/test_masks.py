"""Segmentation masks among the images of class folders."""

import numpy as np
import pytest
from PIL import Image
from trees import read

from aspil_jax import InputError

NAMES = ("apple", "bowl")


def write(root, form, is_mask=False, names=NAMES):
    random = np.random.default_rng(0)
    for name in names:
        for number in range(4):
            pixels = random.integers(0, 256, (24, 24, 3), np.uint8)
            (file := root / form.format(name, number)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[..., 0] // 128 * 255 if is_mask else pixels).save(file)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/{}.png", "{}/{}_mask.png"),
        ("{0}/{0} ({1}).png", "{0}/{0} ({1})_mask_1.png"),
        ("{}/img_{}.jpg", "{}/seg_{}.png"),
        ("{}/{}.jpg", "{}/{}-GT.jpg"),
        ("{}/images/{}.png", "{}/masks/{}.png"),
        ("train/{}/{}.jpg", "train/{}/ground_truth/{}.png"),
    ],
)
@pytest.mark.parametrize("layout", ["auto", "plain"])
def test_masks_that_are_named_so_are_left_out(tmp_path, photo, mask, layout, capsys):
    write(tmp_path, photo)
    alone = read(tmp_path, layout=layout)
    write(tmp_path, mask, is_mask=True)
    assert read(tmp_path, layout=layout) == alone
    assert len(alone[0]) == 8
    assert "Leaving out 8 masks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("other", "is_mask"),
    [
        ("{}/{}.png", True),
        ("{}/{}_m.png", True),
        ("{}/labels/{}.png", True),
        ("masks/{}{}.png", True),
        ("{}_masks/{}.png", True),
        ("{}_masks/{}.jpg", True),
        ("{}/{}_mask.png", False),
    ],
)
def test_files_with_only_some_signs_of_masks_are_named(tmp_path, other, is_mask):
    write(tmp_path, "{}/{}.jpg")
    write(tmp_path, other, is_mask)
    with pytest.raises(InputError, match=r"seem to be masks.*layout=plain.*\n.*" + other[-3:]):
        read(tmp_path)
    assert len(read(tmp_path, layout="plain")[0]) == 16


@pytest.mark.parametrize(
    ("forms", "names", "are_flat"),
    [
        (["{}/{}.jpg", "{}/{}_back.png"], NAMES, False),
        (["{}/day1/{}.png", "{}/day2/{}.png"], NAMES, True),
        (["{0}/{0}_{1}.png", "{}/IMG_{}.jpg"], ("mask", "no_mask"), False),
    ],
)
def test_other_pairs_and_a_class_called_mask_are_kept(tmp_path, forms, names, are_flat):
    for form in forms:
        write(tmp_path, form, are_flat, names)
    assert len(read(tmp_path)[0]) == 16
