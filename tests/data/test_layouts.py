"""Which folders are wrappers, splits and classes. No image is opened here."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trees import classes, read, tree

from aspil_jax import InputError
from aspil_jax.report.predictions import WRITERS, Prediction


def spelled(*words):
    forms = ["{}", "seg_{}", "{}_set", "{}set", "{} images", "Birds-{}", "{}2017"]
    cases = st.sampled_from([str.lower, str.upper, str.title])
    return st.builds(
        lambda f, w, case: f.format(case(w)), *map(st.sampled_from, (forms, words)), cases
    ).filter(lambda name: not name.endswith("set") or not name[-4].isupper())


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    names=st.sets(
        st.sampled_from(["cat", "sea", "7", "bullet_train", "test tube", "é"]), min_size=2
    ),
    wrappers=st.lists(st.sampled_from(["archive", "data", "Birds (1)"]), max_size=3),
    train=st.none() | spelled("train", "training"),
    scoring=st.none() | spelled("val", "validation", "test"),
    inside=st.sampled_from(["", "{}/", "images/"]),
    junk=st.sets(st.sampled_from(["README.md", ".DS_Store", "__MACOSX/x/._1.jpg", "labels.csv"])),
    unlabelled=st.booleans(),
)
def test_the_classes_are_found_in_any_tree(
    names, wrappers, train, scoring, inside, junk, unlabelled
):
    parts = {"1": train, "2": scoring} if train and scoring else {"1": train}
    files = [
        f"{f'{split}/{inside.format(split)}' if split else ''}{name}/{stem}.jpg"
        for stem, split in parts.items()
        for name in names
    ]
    files += ["seg_pred/seg_pred/3.jpg", "docs/notes.txt"] if train and unlabelled else []
    with tempfile.TemporaryDirectory() as folder:
        for depth in range(len(wrappers) + 1):
            tree(Path(folder, *wrappers[:depth]), *junk)
        tree(Path(folder, *wrappers), *files)
        expected = [[(name, stem) for name in sorted(names) if stem in parts] for stem in "12"]
        assert list(read(folder)[:2]) == expected


def test_a_line_says_how_the_splits_were_read(tmp_path, capsys):
    files = (f"seg_{part}/seg_{part}/{name}/1.jpg" for part in ("train", "test") for name in "ab")
    assert read(tree(tmp_path, *files, "seg_pred/seg_pred/1.jpg"))[2] == "test"
    assert capsys.readouterr().err == (
        f"Not using these in {tmp_path}: seg_pred.\n"
        f"Reading {tmp_path}/seg_train/seg_train as training images of a, b.\n"
        f"Reading {tmp_path}/seg_test/seg_test as test images of a, b.\n"
    )


def test_splits_may_lie_inside_each_class(tmp_path):
    tree(tmp_path, "a/train/1.jpg", "a/test/2.jpg", "b/train/3.jpg")
    assert read(tmp_path) == ([("a", "1"), ("b", "3")], [("a", "2")], "test")


@pytest.mark.parametrize(
    ("files", "known", "plain"),
    [
        (["x/a/1.jpg", "x/b/1.jpg", "y/a/1.jpg", "y/b/1.jpg"], (), "x, y"),
        (["train/a/1.jpg", "train/b/1.jpg", "samples/1.jpg"], (), "samples, train"),
        (["x/a/1.jpg", "x/b/1.jpg"], ["cat"], "x"),
        (["data/train/a/1.jpg", "data/val/a/1.jpg", "docs/1.png"], (), "data, docs"),
        (["train_images/1.jpg", "test_images/1.jpg"], (), "test_images, train_images"),
    ],
)
def test_an_ambiguous_folder_is_refused_with_both_readings(tmp_path, files, known, plain):
    both = f"two ways.\n  As .*\n  As the classes {plain}: .*layout=plain"
    with pytest.raises(InputError, match=both):
        read(tree(tmp_path, *files), known)
    for settled in ({"layout": "plain"}, {"known": plain.split(", ")}):
        assert {name for name, _ in read(tmp_path, **settled)[0]} == set(plain.split(", "))


@pytest.mark.parametrize("heap", ["test/1.jpg", "test/unknown/1.jpg", "test/test_images/1.jpg"])
def test_a_contests_unlabelled_images_are_not_a_class(tmp_path, heap):
    assert read(tree(tmp_path, "train/a/1.jpg", heap))[:2] == ([("a", "1")], [])


def test_classes_filed_by_year_are_not_ambiguous(tmp_path):
    tree(tmp_path, *(f"{name}/{year}/1.jpg" for name in "ab" for year in (2023, 2024)))
    assert {name for name, _ in read(tmp_path)[0]} == {"a", "b"}


@pytest.mark.parametrize(
    "files",
    [
        ["images/1.jpg", "labels/1.txt"],
        ["images/train/1.jpg", "images/val/1.jpg", "labels/train/1.txt"],
        ["set/train/images/1.jpg", "set/train/labels/1.txt", "set/valid/images/1.jpg"],
        ["VOC/JPEGImages/1.jpg", "VOC/Annotations/1.xml"],
        ["train2017/1.jpg", "val2017/1.jpg", "annotations/a.json"],
        ["images/1.jpg", "masks/1.png"],
    ],
)
def test_a_detection_export_is_recognised(tmp_path, files):
    with pytest.raises(InputError, match="seems to be an object detection or segmentation export"):
        read(tree(tmp_path, *files))


def grid(outer, inner, form="{}/{}/1.jpg"):
    return [form.format(one, other) for one in outer for other in inner]


NAMES = ["apple", "bowl", "chair"]
MANY = [*NAMES, "desk", "egg", "fork", "glass", "hat", "ink", "jar", "key"]
CLASSES = [f"{name}/1.jpg" for name in NAMES]
RUNS = [f"s{n}" for n in range(1, 12)]
GROUPED = ["fruit/apple/1.jpg", "fruit/pear/1.jpg", "furniture/chair/1.jpg"]
ROWS = "1.jpg,apple\n2.jpg,bowl\n3.jpg,apple\n4.jpg,bowl\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (grid(RUNS, NAMES), "domains with the classes apple, bowl, chair"),
        (grid(RUNS, ["o1", "o2"]), "the classes o1, o2"),
        (grid(MANY, "01"), "the classes 0, 1"),
        (
            [*grid(RUNS, NAMES)[1:], "s2/preview.jpg", "docs/1.jpg"],
            "the classes bowl, chair, apple",
        ),
        (grid(["art", "photo"], NAMES, "{}/images/{}/1.jpg"), "the classes apple"),
        (grid(RUNS, NAMES, "train/{}/{}/1.jpg"), "the classes apple"),
        (grid(["images", "masks"], NAMES), "the classes apple"),
        (grid(RUNS, NAMES, "{}/cam1/{}/1.jpg") + grid(RUNS, NAMES, "{}/cam2/{}/1.jpg"), "apple"),
        (grid(RUNS, grid(["train", "val"], NAMES), "{}/{}"), "the classes apple"),
        (grid(RUNS, ["run", "walk"]), "the classes run, walk"),
        (grid(RUNS, ["200145", "200177"]), "the classes 200145, 200177"),
        (["run1/apple/1.jpg", "run2/bowl/1.jpg"], "run1 as a session of the classes apple"),
        (grid(["train", "public_test", "private_test"], "1", "{}/{}.jpg"), "no class folders"),
        (grid(["train_jpg", "test_jpg", "extra"], "1", "{}/{}.jpg"), "no class folders"),
        (GROUPED, "groups of the classes apple, pear, chair"),
        ([*GROUPED, "other/1.jpg"], "groups of the classes"),
        (grid(["train", "val"], GROUPED, "{}/{}"), "groups of the classes"),
        (["birds/001.Gull/1.jpg", "birds/002.Tern/1.jpg", "fish/003.Cod/1.jpg"], "groups of"),
        (["train/apple.0.jpg", "train/bowl.0.jpg"], "no class folders"),
        (["seg_train/1.jpg"], "no class folders"),
        (["train/images/1.jpg", "val/images/2.jpg"], "no class folders"),
        (["pets/pets/1.jpg"], "As a wrapper"),
        (["images_001/1.jpg", "images_002/2.jpg"], "no class folders"),
        (["JPEGImages/1.jpg"], "no class folders"),
        (grid(NAMES, "012", "pets/{}.{}.jpg"), r"in the files' names \(apple, bowl, chair\)"),
    ],
)
@pytest.mark.parametrize("known", [(), NAMES], ids=["new", "later"])
def test_folders_that_may_not_be_classes_are_refused(tmp_path, files, message, known):
    if known and (files[0].startswith(("apple", "birds")) or "fruit" in files[0]):
        known = ["pear"]
    with pytest.raises(InputError, match=f"{message}(.|\n)*layout=plain"):
        read(tree(tmp_path, *files), known)
    assert classes(tmp_path, layout="plain")


@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("Old photos/apple/1.jpg", "Old photos as a second copy of apple"),
        ("export/monday/train/bowl/1.jpg", "export as a second copy of bowl"),
        ("apple copy/1.jpg", "second copy of apple"),
        ("bowl (2)/1.jpg", "second copy of bowl"),
        ("week2/dog/1.jpg", "week2 as a session of the classes dog"),
        ("_rejected/1.jpg", "_rejected as no class"),
        ("@Transcode/1.jpg", "@Transcode as no class"),
        ("test/1.jpg", "test as no class"),
    ],
)
@pytest.mark.parametrize("known", [(), NAMES], ids=["new", "later"])
def test_a_stray_folder_is_named_until_the_model_knows_it(tmp_path, stray, message, known):
    with pytest.raises(InputError, match=message):
        read(tree(tmp_path, *CLASSES, stray), known)
    every = sorted([*NAMES, stray.partition("/")[0]])
    assert classes(tmp_path, every) == classes(tmp_path, layout="plain") == every


@pytest.mark.parametrize(
    "junk",
    ["#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$Recycle.Bin", "@__thumb"],
)
def test_a_file_servers_folders_are_skipped_at_any_depth(tmp_path, junk):
    tree(tmp_path, *CLASSES, f"{junk}/apple/2.jpg", f"bowl/{junk}/2.jpg")
    assert read(tmp_path)[0] == [(name, "1") for name in NAMES]


@pytest.mark.parametrize("heap", ["_unlabeled", "Unlabelled", "to sort", "train/_unlabeled"])
def test_unlabelled_images_are_left_out_with_a_note(tmp_path, heap, capsys):
    inside = "train/" * ("/" in heap)
    tree(tmp_path, *(inside + file for file in CLASSES), f"{heap}/2.jpg")
    assert classes(tmp_path) == NAMES
    assert f"no label:\n  {tmp_path / heap}" in capsys.readouterr().err
    assert Path(heap).name in classes(tmp_path, layout="plain")


@pytest.mark.parametrize(
    ("files", "known"),
    [
        (grid(MANY, ["2024-05-01", "03.06.2024", "June"]), ()),
        (grid(MANY, ["shoot 1", "shoot 2"]), ()),
        (grid(NAMES, ["session_a", "session_b"]), ()),
        (grid(RUNS, ["day1", "day2"]), ()),
        (grid(NAMES, ["100CANON", "101CANON"]), ()),
        (grid(["kiwi"], ["2024-05", "2024-06"]), NAMES),
        ([*CLASSES, "spring roll/fried/1.jpg"], ()),
        (grid("012", ["2023", "2024"]), ()),
        (grid(NAMES, ["images"]), ()),
        (grid(NAMES, "ab", "{0}/{0}_{1}/1.jpg"), ()),
        (["ill/patient_1/1.jpg", "ill/patient_2/1.jpg", "well/patient_3/1.jpg"], ()),
        (grid(NAMES, ["front", "side"]), ["apple"]),
        (["train/1.jpg", "bus/1.jpg"], ()),
        (["train/2024/1.jpg", "train/2025/1.jpg", "bus/2024/1.jpg"], ()),
        (["train/1.jpg"], ["train", "bus"]),
        (["toy_train/1.jpg", "test_tube/1.jpg"], ()),
        (grid(["IMG", "DSC"], "123", "kiwi/{}_{}.jpg"), NAMES),
        (["seat/chair/1.jpg", "seat/stool/1.jpg", "apple/1.jpg"], ()),
        (["seat/chair/1.jpg", "seat/stool/1.jpg", "apple/1.jpg"], ["apple", "chair", "stool"]),
        (["seat/chair/1.jpg", "seat/stool/1.jpg"], ["apple", "seat"]),
        (grid(["#1", "$5", "trash", "unknown", "mask", "no_mask"], "1", "{}/{}.jpg"), ()),
        (grid(["#ff0000", "#00ff00", "#0000ff"], "1", "{}/{}.jpg"), ()),
    ],
)
def test_ordinary_folders_are_their_classes(tmp_path, files, known):
    expected = sorted((file.partition("/")[0], Path(file).stem) for file in files)
    assert read(tree(tmp_path, *files), known)[0] == expected


@pytest.mark.parametrize(
    ("folders", "name", "content"),
    [
        (["train"], "train.csv", "path,label\n" + ROWS),
        (["train"], "train/_classes.csv", ROWS),
        (["data"], "labels.json", '{"labels": {"1": 0}}'),
        (["."], "labels.xlsx", ""),
        (["shop"], "labels.txt", ROWS.replace(",", " ")),
        (["shop"], "meta/labels.csv", "".join(f"shop/{row}\n" for row in ROWS.split())),
        (["north", "south"], "labels.csv", "id,breed\n" + ROWS.replace(".jpg", "")),
        (["north", "south"], "north/labels.csv", ROWS),
        (["north", "south"], "labels.csv", "path,label\n" + ROWS.replace("1.jpg,apple", "1.jpg,")),
        (["leaves"], "labels.xlsx", "\0"),
        (["new"], "labels.csv", ROWS.replace("bowl", "apple")),
        (["part_1", "part_2"], "meta.csv", "file,dx,sex\n" + ROWS.replace("\n", ",f\n")),
    ],
)
@pytest.mark.parametrize("known", [(), NAMES, [*NAMES, "train"]], ids=["new", "later", "trains"])
def test_a_list_beside_the_images_is_named(tmp_path, folders, name, content, known):
    tree(tmp_path, name, *(f"{folders[n * len(folders) // 4]}/{n + 1}.jpg" for n in range(4)))
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{tmp_path / name}"):
        read(tmp_path, known)


@pytest.mark.parametrize(
    "content",
    [
        "apple/1.jpg,apple\nbowl/1.jpg,bowl\nchair/1.jpg,chair",
        "apple/1.jpg 2\nbowl/1.jpg 0\nchair/1.jpg 1",
        "apple/1.jpg\nbowl/1.jpg",
        "file,author,licence\napple/1.jpg,Ann,MIT\nbowl/1.jpg,Ann,MIT",
        "file,author\napple/1.jpg,Ann\nbowl/1.jpg,Ann",
        "file,fold\napple/1.jpg,2\nbowl/1.jpg,2\nchair/1.jpg,3",
        "Photos of our shop.\nAll rights reserved.",
    ],
)
def test_a_file_that_gives_no_other_labels_is_passed_over(tmp_path, content):
    (tree(tmp_path, *CLASSES) / "about.txt").write_text(content)
    assert classes(tmp_path) == NAMES


def test_a_list_is_named_though_its_images_come_in_two_sizes(tmp_path):
    tree(tmp_path, *grid(["large", "small"], "1234", "{}/{}.jpg"))
    (tmp_path / "labels.csv").write_text(ROWS)
    with pytest.raises(InputError, match=r"labels in a list: give .*labels\.csv"):
        read(tmp_path)


@pytest.mark.parametrize("form", WRITERS)
def test_saved_predictions_are_not_taken_for_labels(tmp_path, form, capsys):
    answers = zip(CLASSES, ["bowl", "bowl", "chair"], strict=True)
    WRITERS[form]([Prediction(path, [(name, 0.9)]) for path, name in answers], NAMES, 1)
    (tree(tmp_path, *CLASSES) / f"answers.{form}").write_text(capsys.readouterr().out)
    assert classes(tmp_path) == NAMES


def test_the_dates_of_a_first_class_do_not_become_classes(tmp_path):
    with pytest.raises(InputError, match="As the classes kiwi"):
        read(tree(tmp_path, *grid(["kiwi"], ["2024-05", "2024-06"])))
