"""Edits survive an untouched folder, and moved files are taken as the user meant them."""

import json
import shutil

import numpy as np
import pytest
from lessons import (
    MONDAY,
    as_arrays,
    assert_same_answers,
    counts_of,
    digit_images,
    files_of,
    write_folder,
)
from PIL import Image
from tiny import ROOT

import aspil_jax
from aspil_jax import InputError
from aspil_jax.storage.workdir import Workdir

FIVE = {name: (digit, range(6)) for digit, name in enumerate("abcde")}


@pytest.fixture
def shop(teach, tmp_path):
    teach(data := write_folder(tmp_path / "photos", FIVE))
    return tmp_path / "model", data


def add(folder, digit, place):
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(digit_images(digit, [place])[0]).save(file := folder / f"new{place}.png")
    return file


@pytest.mark.parametrize("moves_the_folders", [False, True])
def test_edits_outlast_the_next_learn_and_new_files_follow_them(shop, cli, moves_the_folders):
    workdir, data = shop
    aspil_jax.rename(workdir, "a", "zero")
    aspil_jax.merge(workdir, ["b", "c"], "both")
    aspil_jax.forget(workdir, "d")
    if moves_the_folders:
        (data / "a").rename(data / "zero")
        shutil.move(data / "b", data / "both/b")
    before = files_of(workdir)
    status, _, errors = cli("learn", f"--workdir={workdir}", f"--data={data}")
    assert (status, files_of(workdir)) == (0, before)
    assert "6 images as forgotten" in errors
    for digit, name in enumerate("abcd"):
        add(data / name, digit, 9)
    aspil_jax.learn(workdir, data)
    assert counts_of(workdir) == {"zero": 7, "both": 14, "e": 6}
    assert aspil_jax.load(workdir).evaluate(data)["per_class"].keys() == {"zero", "both", "e"}
    aspil_jax.learn(workdir, sorted((data / "d").iterdir()), ["d"] * 7, ignore_edits=True)
    add(data / "d", 3, 10)
    aspil_jax.learn(workdir, data)
    assert counts_of(workdir) == {"zero": 7, "both": 14, "e": 6, "d": 8}


def test_swapped_and_reused_names_keep_their_folders(shop):
    workdir, data = shop
    aspil_jax.forget(workdir, "c")
    for old, new in ("ax", "ba", "xb", "dc"):
        aspil_jax.rename(workdir, old, new)
    for digit, name in enumerate("acd"):
        add(data / name, digit, 9)
    aspil_jax.learn(workdir, data)
    assert counts_of(workdir) == {"b": 7, "a": 6, "c": 7, "e": 6}


def test_a_forgotten_file_stays_out_until_it_is_moved(shop, cli, teach):
    workdir, data = shop
    assert cli("forget", f"--workdir={workdir}", data / "a/0.png")[1].startswith("1 image removed")
    assert aspil_jax.learn(workdir, data).task == 1
    assert_same_answers(
        aspil_jax.load(workdir), teach(*as_arrays(FIVE | {"a": (0, range(1, 6))}), workdir="b")
    )
    with pytest.raises(InputError, match=r"does not hold these images.\n.*a/0.png"):
        aspil_jax.forget(workdir, data / "a/0.png")
    (data / "a/0.png").rename(data / "b/0.png")
    aspil_jax.learn(workdir, data)
    aspil_jax.forget(workdir, list((data / "e").iterdir()))
    add(data / "e", 4, 9)
    aspil_jax.learn(workdir, data)
    assert counts_of(workdir) == {"a": 5, "b": 7, "c": 6, "d": 6, "e": 1}


def test_sync_leaves_just_what_the_folder_holds_in_one_revision(shop, teach):
    workdir, data = shop
    before = aspil_jax.load(workdir)
    shutil.rmtree(data / "b")
    (data / "a/0.png").unlink()
    add(data / "f", 5, 0)
    assert_same_answers(teach(data, sync=True), teach(data, workdir="fresh"))
    aspil_jax.undo(workdir)
    assert_same_answers(aspil_jax.load(workdir), before)
    aspil_jax.redo(workdir)
    assert "b" in teach(write_folder(data, {"b": FIVE["b"]})).class_names


def test_images_change_sides_between_val_and_train(teach, tmp_path):
    data = tmp_path / "photos"
    teach(write_folder(data / "train", FIVE).parent)
    write_folder(data / "val", {name: (digit, range(10, 14)) for name, (digit, _) in FIVE.items()})
    teach(data)
    results = Workdir(tmp_path / "model").snapshot().results
    assert (results["scored_on_by_task"], results["forgetting"]) == (
        ["left-out", "validation"],
        None,
    )
    assert results["average_accuracy"] == results["final_accuracy"]
    (data / "val/a/0.png").rename(data / "train/a/was_val.png")
    (data / "train/b/6.png").rename(data / "val/b/was_train.png")
    assert_same_answers(teach(data), teach(data, workdir="fresh"))
    assert np.bincount(Workdir(tmp_path / "model").snapshot().memory.labels)[:2].tolist() == [7, 5]


def test_a_network_learns_what_it_held_out_once_it_has_validation_images(copy_of, tmp_path):
    workdir, data = copy_of("replay", task=1), write_folder(tmp_path / "d/train", MONDAY).parent
    write_folder(data / "val", {name: (n, range(60, 65)) for name, (n, _) in MONDAY.items()})
    assert aspil_jax.learn(workdir, data).task == 2
    snapshot = Workdir(workdir).snapshot()
    assert snapshot.results["scored_on_by_task"] == ["held-out", "validation"]
    assert snapshot.held_out_set.held_out_counts.tolist() == [5, 5, 5]


def test_capped_images_are_learned_once_the_cap_is_lifted(teach, tmp_path):
    data = write_folder(tmp_path / "photos", FIVE)
    assert [teach(data, overrides={"data.train_per_class": 2}).task for _ in range(2)] == [1, 1]
    assert_same_answers(
        teach(data, overrides={"data.train_per_class": 0}), teach(data, workdir="b")
    )


@pytest.mark.parametrize("later", ["in the same folder", "alone", "alone, and the first is gone"])
def test_a_new_class_that_includes_an_old_ones_only_photo_stops_the_call(teach, tmp_path, later):
    data = write_folder(tmp_path / "photos", {"sku1": (1, [0]), "other": (2, range(3))})
    teach(data)
    if "gone" in later:
        shutil.rmtree(data)
    data = write_folder(tmp_path / "new" if "alone" in later else data, {"sku2": (1, range(4))})
    with pytest.raises(InputError, match=r"sku1(.|\n)*sku2/0.png"):
        teach(data)
    assert counts_of(tmp_path / "model") == {"other": 3, "sku1": 1}


def test_a_correction_from_another_folder_is_not_moved_back(shop, tmp_path):
    workdir, data = shop
    aspil_jax.learn(workdir, write_folder(tmp_path / "fixes", {"b": (0, [0])}))
    shutil.rmtree(tmp_path / "fixes")
    aspil_jax.learn(workdir, data)
    assert (counts_of(workdir)["a"], counts_of(workdir)["b"]) == (5, 7)


def test_photos_that_differ_only_in_a_cropped_margin_are_two(teach, tmp_path):
    wide = np.tile(digit_images(0, [0]), (2, 1, 3, 1))
    wide[1, :, 0] = 255
    teach(wide[:1], ["a"], overrides={"data.fit": "crop"})
    teach(wide[1:], ["b"])
    assert counts_of(tmp_path / "model") == {"a": 1, "b": 1}


def test_a_new_bit_depth_is_stored_and_replaces_the_images_that_it_changes(teach, tmp_path):
    for name, digit in (("a", 0), ("b", 1)):
        (folder := tmp_path / "deep" / name).mkdir(parents=True)
        for number, image in enumerate(digit_images(digit, range(4))):
            Image.fromarray(16 * image[..., 0].astype(np.uint16)).save(folder / f"{number}.png")
    teach(tmp_path / "deep", overrides={"data.bit_depth": 16})
    model = teach(tmp_path / "deep", overrides={"data.bit_depth": 12})
    assert_same_answers(
        model, teach(tmp_path / "deep", workdir="b", overrides={"data.bit_depth": 12})
    )
    teach(*as_arrays(FIVE), workdir="c")
    teach(*as_arrays(FIVE), workdir="c", overrides={"data.bit_depth": 16})
    assert Workdir(tmp_path / "c").stored_config().data.bit_depth == 16


def test_prune_spares_the_only_model_and_leaves_nothing_that_was_forgotten(
    teach, tmp_path, cli, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    workdir, data = (
        tmp_path / "model",
        write_folder(tmp_path / "photos", FIVE | {"secret": (7, range(6))}),
    )
    teach(data).evaluate(data)
    aspil_jax.undo(workdir)
    assert cli("prune", f"--workdir={workdir}", "--keep=5")[0] == 2
    aspil_jax.redo(workdir)
    snapshot = Workdir(workdir).snapshot()
    traces = [snapshot.memory.of_classes(5, 6).images[0].tobytes(), b"photos/secret"]
    aspil_jax.forget(workdir, "secret")
    for keep, is_held in ((2, True), (1, False)):
        assert (
            "still holds" in cli("prune", f"--workdir={workdir}", f"--keep={keep}")[2]
        ) == is_held
        content = b"".join(files_of(workdir).values())
        assert [trace in content for trace in traces] == [is_held] * 2
    assert not (tmp_path / "cache").exists()
    assert_same_answers(aspil_jax.load(workdir), teach(*as_arrays(FIVE), workdir="fresh"))


def test_an_edited_experiment_is_still_scored_on_its_whole_test_set(trained, tmp_path, cli):
    workdir = shutil.copytree(trained("replay")[0], tmp_path / "run")

    def scored():
        return json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])

    before, (first, second, *_) = scored(), aspil_jax.load(workdir).class_names
    aspil_jax.rename(workdir, first, "new")
    assert [scored()[key] for key in ("images", "accuracy")] == [
        before["images"],
        before["accuracy"],
    ]
    aspil_jax.forget(workdir, second)
    gone = before["intervals"]["per_class"][second]["images"]
    assert scored()["images"] == before["images"] - gone


@pytest.mark.usefixtures("two_calls")
def test_a_format_2_model_takes_the_same_corrections(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format2.zip", tmp_path)
    workdir, data = tmp_path / "encoded", write_folder(tmp_path / "photos", MONDAY)
    aspil_jax.rename(workdir, "<b>", "one")
    aspil_jax.forget(workdir, data / "=1+1/0.png")
    (data / "$x_$/100.png").rename(data / "<b>/100.png")
    (data / "$x_$/101.png").unlink()
    aspil_jax.learn(workdir, data, sync=True)
    assert counts_of(workdir) == {"$x_$": 48, "one": 51, "=1+1": 49}
    assert np.bincount(Workdir(workdir).snapshot().memory.labels).tolist() == [48, 51, 49]


def test_a_label_given_in_a_list_outlasts_the_folder_and_can_be_taken_back(shop):
    workdir, data = shop
    for labels, expected in ((["b"], 5), (["a"], 6), (["b"], 5)):
        aspil_jax.learn(workdir, [data / "a/0.png"], labels)
        aspil_jax.learn(workdir, data)
        assert counts_of(workdir)["a"] == expected
    aspil_jax.learn(workdir, data, ignore_edits=True)
    assert counts_of(workdir)["a"] == 6


@pytest.mark.parametrize("then", ["left behind", "carried along", "synced", "merged"])
def test_a_forgotten_file_does_not_return_when_its_class_changes(shop, tmp_path, then):
    workdir, data = shop
    if then in ("synced", "merged"):
        aspil_jax.learn(workdir, write_folder(tmp_path / "fixes", {"b": (0, [0])}))
    aspil_jax.forget(workdir, data / "a/0.png")
    if then == "merged":
        aspil_jax.merge(workdir, "a", "b")
    elif then != "synced":
        (data / "a").rename(data / "z")
        (data / "z/1.png").rename(tmp_path / "deleted.png")
    if then == "left behind":
        (tmp_path / "deleted.png").rename(data / "z/1.png")
        shutil.move(data / "z/0.png", add(data / "a", 0, 9))
    for _ in range(2):
        add(data / "e", 4, 9)
        aspil_jax.learn(workdir, data, sync=then == "synced")
        assert sum(counts_of(workdir).values()) == 30


def test_teaching_a_forgotten_file_again_keeps_its_classs_merge(shop):
    workdir, data = shop
    aspil_jax.merge(workdir, ["a", "b"], "ab")
    aspil_jax.forget(workdir, data / "a/0.png")
    aspil_jax.learn(workdir, [data / "a/0.png"], ["a"], ignore_edits=True)
    aspil_jax.learn(workdir, data)
    assert counts_of(workdir) == {"ab": 12, "c": 6, "d": 6, "e": 6}


def test_a_class_is_not_swallowed_by_one_that_has_all_its_photos_and_more(teach):
    teach(*as_arrays({"sku1": (1, range(2)), "other": (2, range(3))}))
    with pytest.raises(InputError, match="Every image of 'sku1'"):
        teach(*as_arrays({"sku2": (1, range(3))}), ignore_edits=True)


def test_a_later_image_under_two_known_classes_is_learned_under_neither(shop, tmp_path):
    with pytest.warns(UserWarning, match="under two classes"):
        aspil_jax.learn(shop[0], write_folder(tmp_path / "new", {"a": (0, [9]), "b": (0, [9])}))
    assert set(counts_of(shop[0]).values()) == {6}


def test_forgetting_a_classs_only_training_file_leaves_its_folder_usable(teach, tmp_path):
    data = write_folder(tmp_path / "d/train", {"a": (0, [0]), "b": (1, range(3))}).parent
    teach(write_folder(data / "val", {"a": (0, [5]), "b": (1, [5])}).parent)
    aspil_jax.forget(tmp_path / "model", data / "train/a/0.png")
    assert teach(data).class_names == ["b"]


def test_validation_images_that_bring_no_training_still_score_a_network(copy_of, tmp_path, cli):
    workdir, data = copy_of("replay", task=1), tmp_path / "d"
    before = Workdir(workdir).snapshot()
    trained = before.memory.of_classes(0, 1).images[0]
    (data / "train/$x_$").mkdir(parents=True)
    Image.fromarray(trained).save(data / "train/$x_$/0.png")
    write_folder(
        data / "val", {name: (9, range(5 * n, 5 * n + 5)) for name, (n, _) in MONDAY.items()}
    )
    assert "overall" in cli("learn", f"--workdir={workdir}", f"--data={data}")[2]
    after = Workdir(workdir).snapshot()
    assert (after.task, after.logit_scale < 0.8 * before.logit_scale) == (1, True)
