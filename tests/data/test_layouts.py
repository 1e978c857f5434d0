"""Which folders are wrappers, splits and classes; and CSV lists. No image is opened here."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aspil_jax import InputError
from aspil_jax.data.labelled import labelled


def tree(root, *files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(path, known=(), layout="auto"):
    train, held_out, scored_on = labelled(path, None, known, layout)
    return *(
        sorted((name, file.stem) for file, name in part) for part in (train, held_out)
    ), scored_on


def spelled(*words):
    forms = ["{}", "seg_{}", "{}_set", "{}set", "{} images", "Birds-{}", "{}2017"]
    cases = st.sampled_from([str.lower, str.upper, str.title])
    return st.builds(
        lambda f, w, case: f.format(case(w)), *map(st.sampled_from, (forms, words)), cases
    ).filter(lambda name: not name.endswith("set") or not name[-4].isupper())


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    classes=st.sets(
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
    classes, wrappers, train, scoring, inside, junk, unlabelled
):
    parts = {"1": train, "2": scoring} if train and scoring else {"1": train}
    files = [
        f"{f'{split}/{inside.format(split)}' if split else ''}{name}/{stem}.jpg"
        for stem, split in parts.items()
        for name in classes
    ]
    files += ["seg_pred/seg_pred/3.jpg", "docs/notes.txt"] if train and unlabelled else []
    with tempfile.TemporaryDirectory() as folder:
        for depth in range(len(wrappers) + 1):
            tree(Path(folder, *wrappers[:depth]), *junk)
        tree(Path(folder, *wrappers), *files)
        expected = [[(name, stem) for name in sorted(classes) if stem in parts] for stem in "12"]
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


LIST = "path,label,split\nimg/1.jpg,café,train\nimg/2.jpg,007,train\nimg/3.jpg,007,val\n"


@pytest.mark.parametrize(
    "saved",
    [
        LIST,
        "\ufeff" + LIST.replace("\n", "\r\n").replace("/", "\\"),
        "sep=;\n" + LIST.replace(",", ";"),
        LIST.replace(",", "\t").replace("path", "File Name").replace("label", "Class"),
        "Our photos, by class\n,,\n" + LIST.replace("\n", ",\n\n").replace(",t", ", T"),
        LIST.replace("split", "is_valid").replace(",train", ",False").replace(",val\n", ",True\n"),
        LIST.replace("path", "image_id,category,filename")
        .replace("img/", "7,pet,img/")
        .replace("split", "part"),
        LIST.partition("\n")[2],
        LIST.replace("path,label,split", "Foto,Art,Teil"),
        'Set,label_id,label,image\n,0,"café",img/1.jpg\n,1,007,img/2.jpg\nvalid,1,007,img/3.jpg',
    ],
)
def test_a_list_reads_as_spreadsheets_save_it(tmp_path, saved):
    (table := tmp_path / "photos.csv").write_bytes(saved.encode())
    assert read(table) == ([("007", "2"), ("café", "1")], [("007", "3")], "validation")
    assert labelled(table, None, (), "auto").train[0][0] == tmp_path / "img/1.jpg"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", LIST + "img/4.jpg,,train", "line 5: it gives no path and label"),
        ("a.csv", LIST + "img/4.jpg,a,later", "line 5: the split is 'later'"),
        ("a.csv", 'path,label\n1.jpg,"cat\n2.jpg,dog', "spans several lines"),
        ("a.csv", "1.jpg,cat,dog", "cannot tell which column is the label"),
        ("a.csv", "path,label", "ends before its first image"),
        ("a.csv", "id,breed\n0a1,pug", "no column of image paths"),
        ("a.xlsx", "", "Save it as a UTF-8 CSV"),
        ("a.zip", "", "Unpack it"),
    ],
)
def test_a_faulty_list_is_named_with_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
