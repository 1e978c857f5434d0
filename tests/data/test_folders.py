import unicodedata

import chex
import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, as_arrays, divided, write_folder
from PIL import Image

from aspil_jax import InputError
from aspil_jax.config.values import resolve
from aspil_jax.data import decoding, folders
from aspil_jax.data.sources import folder_set
from aspil_jax.storage import migrations


def sizes(data):
    return [np.bincount(part.labels, minlength=len(data.class_names)).tolist() for part in data[:2]]


def test_a_messy_folder_and_arrays_give_what_a_clean_folder_gives(tmp_path, capsys):
    classes = MONDAY | TUESDAY
    clean, messy = divided(write_folder(tmp_path / "clean", classes)), tmp_path / "messy [1]"
    images, names = as_arrays(classes)
    for number, (pixels, name) in enumerate(zip(images, names, strict=True)):
        spelling = unicodedata.normalize("NFD" if number % 2 else "NFC", name)
        folder = messy / spelling / ["", "2024 summer", "a/b"][number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        suffix = ["PNG", "webp", "Bmp", "tiff"][number % 4]
        Image.fromarray(pixels).save(folder / f"фото {999 - number}.{suffix}", lossless=True)
    for junk in (".DS_Store", "<b>/._1.jpg", "<b>/Thumbs.db", "<b>/notes.txt", "README"):
        (messy / junk).write_text("junk")
    for hidden in (".git", "__MACOSX", "<b>/.ipynb_checkpoints"):
        write_folder(messy / hidden, {"x": (9, range(1))})
    (messy / "<b>" / "up").symlink_to("..")
    capsys.readouterr()
    for other in (divided(messy), divided(images[::-1], np.array(names[::-1]))):
        chex.assert_trees_all_equal(other[:2], clean[:2])
        assert other.class_names == clean.class_names == tuple(sorted(classes))
    assert capsys.readouterr().err == (
        f"Skipped links that lead back to a folder above them:\n  {messy / '<b>' / 'up'}\n"
        "Skipped 8 files or folders: hidden, or not an image.\n"
    )


def test_a_share_is_held_out_and_every_class_keeps_a_training_image(tmp_path):
    classes = {"a": (0, range(1)), "b": (1, range(3)), "c": (2, range(50))}
    data = divided(write_folder(tmp_path, classes))
    assert data.class_names == ("a", "b", "c")
    assert sizes(data) == [[1, 2, 40], [0, 1, 10]]
    train, held_out = ({image.tobytes() for image in part.images} for part in data[:2])
    assert not train & held_out


@pytest.mark.parametrize(
    ("others", "held_out", "scored_on"),
    [(["test"], 3, "test"), (["Val"], 3, "validation"), (["test", "val"], 4, "validation")],
)
def test_given_splits_are_taken(tmp_path, others, held_out, scored_on):
    write_folder(tmp_path / "train", {"a": (0, range(10))})
    for extra, name in enumerate(others):
        write_folder(tmp_path / name, {"a": (0, range(20, 23 + extra))})
    data = divided(tmp_path)
    assert (sizes(data), data.scored_on) == ([[10], [held_out]], scored_on)


def test_a_copy_of_a_training_image_is_not_scored_and_a_class_may_have_none_to_score(tmp_path):
    write_folder(tmp_path / "Training", {"a": (0, range(10)), "b": (1, range(1))})
    write_folder(tmp_path / "eval", {"a": (0, range(8, 13))})
    (tmp_path / "eval" / "b").mkdir()
    with pytest.warns(UserWarning, match=r"2 images in two splits(.|\n)*a/8.png = .*eval/a/0.png"):
        assert sizes(divided(tmp_path)) == [[10, 1], [3, 0]]


def test_unlabelled_test_images_are_left_alone_and_train_may_be_a_class(tmp_path, capsys):
    write_folder(tmp_path / "contest" / "train", {"a": (0, range(10))})
    write_folder(tmp_path / "contest", {"test": (0, range(10, 12))})
    assert sizes(divided(tmp_path / "contest")) == [[8], [2]]
    assert "Not using these" in capsys.readouterr().err
    vehicles = write_folder(tmp_path / "vehicles", {"bus": (0, range(5)), "train": (1, range(5))})
    (vehicles / "train" / "steam").mkdir()
    assert divided(vehicles).class_names == ("bus", "train")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "has no class folders"),
        (["1.png", "2.png"], "has 2 images in no class folder, such as 1.png"),
        (["a/1.png", "2.png"], "has 1 image in no class folder"),
        (["train/1.png", "test/1.png"], "train has 1 image in no class folder"),
        (["a/1.png", "b/notes.txt", "c/.1.png"], r"needs an image.*\n.*/b\n.*/c$"),
        (["a/1.png", "a/2.HEIC"], "2.HEIC: damaged, or in a format"),
        (["train/a/1.png", "val/b/1.png"], r"no training images.*\n  b$"),
        ([f"{name}/{n}.png" for name in "ab" for n in range(3)], "has over 5 images"),
        ([f"a/{n}.png" for n in range(5)], "5 images of 8x8 pixels take over"),
    ],
)
def test_a_folder_that_cannot_be_learned_is_refused(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(folders, "MAX_IMAGES", 5)
    monkeypatch.setattr(decoding, "MAX_BYTES", 4 * 8 * 8 * 3)
    for shade, name in enumerate(files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), shade).save(tmp_path / name, "PNG" if ".png" in name else "PCX")
    with pytest.raises(InputError, match=message):
        divided(tmp_path)


def test_skipping_unreadable_images_may_not_empty_a_class(tmp_path):
    write_folder(tmp_path, {"a": (0, range(5)), "b": (1, range(1))})
    (tmp_path / "a" / "0.png").write_text("damaged")
    assert sizes(divided(tmp_path, skip_unreadable=True)) == [[3, 1], [1, 0]]
    (tmp_path / "b" / "5.png").write_text("damaged")
    with pytest.raises(InputError, match=r"no image that can be read.\n  b$"):
        divided(tmp_path, skip_unreadable=True)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((2, 8, 8, 3), np.uint8), None, "Give a list of labels"),
        (np.zeros((2, 8, 8, 3), np.uint8), "ab", "Give a list of labels"),
        (np.zeros((2, 8, 8, 3), np.uint8), ["a"], "2 images, 1 labels"),
        (np.zeros((2, 8, 8, 3), np.uint8), np.eye(2), "class name or a whole number"),
        (np.zeros((2, 8, 8, 3), np.uint8), ["a", float("nan")], "not nan"),
        (np.zeros((2, 8, 8, 3)), [0, 1], "float64"),
        (np.zeros((2, 3, 8, 8), np.uint8), [0, 1], r"\(3, 8, 8\)"),
        ([], [], "0 images"),
    ],
)
def test_wrong_arrays_and_labels_are_refused(images, labels, message):
    with pytest.raises(InputError, match=message):
        divided(images, labels)


def test_an_image_under_two_classes_is_named_and_neither_learned_nor_scored(tmp_path):
    write_folder(tmp_path / "train", {"a": (0, range(5)), "b": (0, range(4, 7))})
    write_folder(tmp_path / "val", {"a": (0, [6, 20]), "b": (0, [21])})
    with pytest.warns(UserWarning, match="2 images under two classes") as caught:
        assert sizes(divided(tmp_path)) == [[4, 1], [1, 1]]
    assert f"{tmp_path}/train/a/4.png = {tmp_path}/train/b/5.png" in str(caught[0].message)


def test_the_copies_of_a_photo_stay_on_one_side_of_the_split():
    photos = np.random.default_rng(0).integers(10, 245, (10, 8, 8, 3), np.uint8)
    brighter, noisier = photos + 3, photos + (np.arange(8) % 2).astype(np.uint8)[:, None]
    data = divided(np.concatenate([photos, photos, brighter, noisier]), ["a"] * 40)
    train, held_out = (
        {np.abs(photos - image.astype(int)).sum((1, 2, 3)).argmin() for image in part.images}
        for part in data[:2]
    )
    assert (len(train), len(held_out), sizes(data)) == (8, 2, [[24], [6]])


@pytest.mark.parametrize("name", ["apple pie ", "Apple Pie", "apple_pie", "äpple-pie"])
def test_a_new_class_that_looks_like_a_known_one_points_to_merge(name):
    with pytest.warns(UserWarning, match="'apple pie'.*aspil merge"):
        divided(*as_arrays({name: (0, range(2)), "apple pie": (1, range(2))}))


def test_a_crop_that_drops_most_of_many_images_is_named():
    with pytest.warns(UserWarning, match=r"drops over half of 2 of the 2 images.*data\.fit=pad"):
        divided(np.random.default_rng(0).integers(0, 256, (2, 40, 8, 3), np.uint8), ["a", "b"])


@pytest.mark.parametrize("place", ["link", "a/link"])
@pytest.mark.parametrize("target", ["link", "gone"])
def test_a_broken_link_is_named_and_can_be_skipped(tmp_path, place, target, capsys):
    write_folder(tmp_path, {"a": (0, range(2))})
    (tmp_path / "LICENSE.txt").symlink_to("gone")
    (tmp_path / place).symlink_to(target)
    with pytest.raises(
        InputError, match=f"1 image.*skip_unreadable.\n.*{place}: a link that leads to"
    ):
        divided(tmp_path)
    assert divided(tmp_path, skip_unreadable=True).class_names == ("a",)
    assert str(tmp_path / place) in capsys.readouterr().err


def test_a_format_1_run_on_folders_keeps_its_reading_and_its_split(tmp_path):
    for digit, name in enumerate("ab"):
        write_folder(tmp_path / name, {side: (digit, range(3)) for side in ("front", "side")})
    stored = {"data": {"name": "folders", "dir": str(tmp_path), "task_sizes": [2]}}
    assert sizes(folder_set.load(resolve(migrations.current_config(stored)).data)) == [
        [5, 5],
        [1, 1],
    ]
    with pytest.raises(InputError, match="two ways"):
        folder_set.load(resolve(stored).data)
