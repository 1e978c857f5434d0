"""Renaming, merging, forgetting and moving, on a closed-form head and on trained networks."""

import json
import shutil

import numpy as np
import pytest
from lessons import (
    MONDAY,
    ON_FEATURES,
    TUESDAY,
    accuracy,
    as_arrays,
    assert_same_model,
    files_of,
    unseen,
    write_folder,
)
from tiny import ROOT
from tiny_vit import write_encoder

import aspil_jax
from aspil_jax.storage.workdir import Workdir

ALL = MONDAY | TUESDAY
IMAGES = as_arrays(unseen(ALL))[0]


def by_class(model):
    return dict(zip(model.class_names, model.predict_proba(IMAGES).T, strict=True))


def assert_answers(model, expected):
    answers = by_class(model)
    assert answers.keys() == expected.keys()
    np.testing.assert_allclose([answers[n] for n in expected], list(expected.values()), atol=1e-4)


def classes_of(workdir, cli):
    listed = json.loads(cli("classes", f"--workdir={workdir}", "--format=json")[1])
    return [tuple(one.values()) for one in listed]


def test_edits_on_an_encoder_give_the_model_that_the_corrected_data_would(workdir, tmp_path, cli):
    before = json.loads((workdir / "results.json").read_text())
    for command, *words in (
        ["rename", "--", "=1+1", "-zero"],
        ["merge", "--into=麻雀", "<b>"],
        ["forget", "cafe\u0301 au lait"],
    ):
        assert cli(command, f"--workdir={workdir}", *words)[0] == 0
    moved = {"-zero": (2, range(3)), "seven": (7, range(9))}
    errors = cli("learn", f"--workdir={workdir}", f"--data={write_folder(tmp_path / 'a', moved)}")[
        2
    ]
    assert "Moved 3 known images to another class:\n  3 from $x_$ to -zero\n" in errors
    expected = [("$x_$", 1, 47), ("-zero", 1, 53), ("麻雀", 2, 100), ("seven", 3, 9)]
    assert classes_of(workdir, cli) == expected

    parts = [
        moved,
        {"-zero": ALL["=1+1"], "$x_$": (2, range(3, 50)), "麻雀": ALL["<b>"]},
        {"麻雀": ALL["麻雀"]},
    ]
    images, names = map(np.concatenate, zip(*map(as_arrays, parts), strict=True))
    encoder = write_encoder(tmp_path / "vit")
    fresh = aspil_jax.learn(tmp_path / "b", images, names, encoder=encoder, overrides=ON_FEATURES)
    assert_answers(aspil_jax.load(workdir), by_class(fresh))
    assert_answers(
        aspil_jax.forget(workdir, "seven"), by_class(aspil_jax.forget(tmp_path / "b", ["seven"]))
    )

    after = json.loads((workdir / "results.json").read_text())
    assert after["accuracy_matrix"][:2] == before["accuracy_matrix"]
    assert (after["task_sizes"], after["classes_known"]) == ([3, 2, 1], [3, 5, 4])
    assert json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])["images"] in range(
        150, 201
    )  # ones look alike
    assert aspil_jax.load(workdir, 1).class_names == sorted(MONDAY)


def test_an_edit_alone_solves_the_head_again(workdir, tmp_path):
    kept = {name: images for name, images in ALL.items() if name != "<b>"}
    encoder = write_encoder(tmp_path / "vit")
    fresh = aspil_jax.learn(
        tmp_path / "b", *as_arrays(kept), encoder=encoder, overrides=ON_FEATURES
    )
    assert_answers(aspil_jax.forget(workdir, "<b>"), by_class(fresh))


def test_undo_and_redo_step_over_tasks_and_edits_and_only_prune_destroys(workdir, two_calls, cli):
    aspil_jax.rename(workdir, "<b>", "one")
    edited = files_of(workdir)
    assert [aspil_jax.undo(workdir) for _ in range(3)] == [2, 2, 1]
    assert "aspil redo" in cli("classes", f"--workdir={workdir}")[2]
    assert [aspil_jax.redo(workdir) for _ in range(2)] == [1, 2]
    assert_same_model(workdir, two_calls)
    assert cli("redo", f"--workdir={workdir}")[1] == "Redid the edit in which '<b>' became 'one'.\n"
    assert files_of(workdir) == edited

    aspil_jax.undo(workdir)
    aspil_jax.forget(workdir, "麻雀")
    with pytest.raises(aspil_jax.InputError, match="nothing to redo"):
        aspil_jax.redo(workdir)
    assert len(list(workdir.glob("checkpoints/undone/*"))) == 1
    assert cli("prune", f"--workdir={workdir}")[1] == "Deleted 2 old snapshots and 1 undone.\n"
    assert [path.name for path in workdir.glob("checkpoints/*/*/")] == ["3"]
    assert len(Workdir(workdir).snapshot().memory.labels) == 200
    assert (
        aspil_jax.learn(workdir, *as_arrays(TUESDAY), ignore_edits=True).class_names[-1] == "麻雀"
    )


@pytest.mark.parametrize("method", ["aspil", "icarl"])
def test_a_trained_network_adds_merged_probabilities_and_learns_on(copy_of, method, cli, tmp_path):
    workdir = copy_of(method)
    was = by_class(aspil_jax.load(workdir))
    aspil_jax.merge(workdir, ["<b>", "麻雀"], "both")
    status, output, _ = cli("forget", f"--workdir={workdir}", "$x_$")
    assert (status, "weights still hold" in output) == (0, True)
    kept = {
        "both": was["<b>"] + was["麻雀"],
        "=1+1": was["=1+1"],
        "café au lait": was["café au lait"],
    }
    assert_answers(aspil_jax.load(workdir), {n: p / sum(kept.values()) for n, p in kept.items()})
    snapshot, forgotten = Workdir(workdir).snapshot(), as_arrays({"x": ALL["$x_$"]})[0]
    left = np.concatenate([snapshot.memory.images, snapshot.held_out_set.held_out.images])
    assert not {image.tobytes() for image in left} & {image.tobytes() for image in forgotten}
    assert json.loads(cli("eval", f"--workdir={workdir}", "--format=json")[1])["accuracy"] > 70

    model = aspil_jax.learn(workdir, *as_arrays({"seven": (7, range(50))}))
    # Most images of each half keep the merged name; chance is 25.
    assert min(accuracy(model, {"both": (digit, range(100, 130))}) for digit in (1, 4)) > 50
    if method == "icarl":
        assert cli("report", workdir, f"--out={tmp_path / 'report'}", "--task=2")[0] == 0


def test_a_renamed_folder_renames_its_class_and_moved_photos_leave_theirs(copy_of, cli, tmp_path):
    workdir = copy_of("replay")
    was = by_class(aspil_jax.load(workdir))
    data = write_folder(tmp_path / "data", {"one": ALL["<b>"], "=1+1": ALL["=1+1"]})
    errors = cli("learn", f"--workdir={workdir}", f"--data={data}")[2]
    assert "50 from <b> to one\nThese classes are left empty, and are dropped:\n  <b>" in errors
    assert_answers(aspil_jax.load(workdir), {n.replace("<b>", "one"): p for n, p in was.items()})

    memory = Workdir(workdir).snapshot().memory
    aspil_jax.learn(workdir, moved := memory.of_classes(0, 1).images[:4], ["one"] * 4)
    now = Workdir(workdir).snapshot().memory.of_classes(0, 1).images
    assert not {image.tobytes() for image in now} & {image.tobytes() for image in moved}
    assert classes_of(workdir, cli)[:2] == [("$x_$", 1, 46), ("one", 1, 54)]


@pytest.mark.slow
@pytest.mark.usefixtures("stock_convolutions")
def test_a_format_1_model_can_be_corrected_and_brought_back(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format1.zip", tmp_path)
    workdir = tmp_path / "workdir"
    before = files_of(workdir / "checkpoints")
    aspil_jax.rename(workdir, "<b>", "one")
    aspil_jax.forget(workdir, "麻雀")
    model = aspil_jax.learn(workdir, *as_arrays({"one": ALL["<b>"], "two": ALL["$x_$"]}))
    assert (model.task, model.class_names) == (2, ["two", "one", "=1+1", "café au lait"])
    assert None in model.predict(IMAGES, reject=0.1)
    for _ in range(4):
        aspil_jax.undo(workdir)
    aspil_jax.redo(workdir)
    assert before.items() <= files_of(workdir / "checkpoints").items()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rename", "<B>", "x"], "no class '<B>'. Did you mean '<b>'"),
        (["rename", "<b>", "麻雀"], "use `merge`"),
        (["rename", "<b>", ""], "must be a class name"),
        (["rename", "<b>"], "the old name and the new one"),
        (["merge", "--into=x", "<b>"], "use `rename`"),
        (["merge", "<b>", "麻雀"], "--into=seat"),
        (["forget"], "at least one class"),
        (["forget", *ALL], "needs a class"),
    ],
)
def test_a_wrong_edit_changes_nothing(workdir, cli, words, message):
    before = files_of(workdir)
    status, _, errors = cli(*words, f"--workdir={workdir}")
    assert (status, message in errors, files_of(workdir)) == (2, True, before)


@pytest.mark.usefixtures("two_calls")  # whose compiled functions it shares
def test_held_out_images_move_too_and_follow_a_renamed_class(tmp_path):
    data, workdir = tmp_path / "data", tmp_path / "model"
    for split, places in {"train": range(6), "val": range(6, 9)}.items():
        write_folder(data / split, {"a": (0, places), "b": (1, places)})
    aspil_jax.learn(workdir, data, encoder=write_encoder(tmp_path / "vit"), overrides=ON_FEATURES)
    (data / "val/a/0.png").rename(data / "val/b/0.png")
    aspil_jax.learn(workdir, data)
    (data / "train/a").rename(data / "train/zero")
    assert aspil_jax.learn(workdir, data / "train").class_names == ["zero", "b"]
    held_out, counts, _ = Workdir(workdir).snapshot().held_out_set
    assert np.bincount(held_out.labels).tolist() == counts.tolist() == [2, 4]
