"""Lists of paths and labels, in the forms that people and tools write. No image is opened here."""

import json

import pytest
from trees import classes, read, tree

from aspil_jax import InputError
from aspil_jax.cli.flags import parsed
from aspil_jax.config.learn_command import base_config, learning_config
from aspil_jax.config.values import default_config
from aspil_jax.data.labelled import labelled
from aspil_jax.data.pixels import Reading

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


NAMES = ["apple", "bowl", "café chair"]
ROWS = [(str(1000 + n), NAMES[n % 3]) for n in range(9)]
EXPECTED = sorted((name, stem) for stem, name in ROWS)


def written(folder, header, line, name="train.csv"):
    """Writes ROWS by the format `line`, which may use each row's one-hot cells too."""
    lines = [
        line.format(id=stem, name=label, n=n, hot=",".join(str(int(label == x)) for x in NAMES))
        for n, (stem, label) in enumerate(ROWS)
    ]
    (folder / name).write_text("\n".join([header, *lines]), encoding="utf-8")
    return folder / name


def with_labels(folder, cells):
    rows = (f'{n}.jpg,"{cell.replace(chr(34), chr(34) * 2)}"' for n, cell in enumerate(cells))
    (folder / "a.csv").write_text("\n".join(["path,label", *rows]), encoding="utf-8")
    return folder / "a.csv"


@pytest.fixture
def shop(tmp_path):
    """A contest's folder, whose test images and masks have the training images' names."""
    return tree(
        tmp_path, *(f"{f}/{stem}.jpg" for f in ("train", "test", "masks") for stem, _ in ROWS)
    )


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("id,label", "{id},{name}"),
        ("image_id,label", "{id}.jpg,{name}"),
        ("Our shop;\nid_code;diagnosis", "{id};{name}"),
        ("", "{id},{name}"),
        ("Our,shop\nid,diagnosis", "{id}.0,{name}"),
        (",Id,Art", "{n},train/{id},{name}"),
        ("id,label,url,mask", "{id},{name},https://example.com/{id}.jpg,masks/{id}.jpg"),
        ("file_path_abs,class_name,confidence", "train/{id}.jpg,{name},"),
        ("path,label", "/content/drive/train/{id}.jpg,{name}"),
        ("path,label", "../input/shop/train/{id}.jpg,{name}"),
        ("path,label", "C:\\Users\\ann\\train\\{id}.jpg,{name}"),
        ("id,kind,fold", "{id},{name},{n}"),
        ("Width,ClassId,Path", "64,{name},train/{id}.jpg"),
        ("annotator,choice,id,image", "1,{name},{n},train/{id}.jpg"),
        ("filename, " + ", ".join(NAMES), "{id}.jpg,{hot}"),
        (",image," + ",".join(NAMES) + ",target", "{n},{id},{hot},0.0"),
        ("image,label,dark,blurred", "{id},{name},0,1"),
        ("Image Name,Classes", '{id}.jpg,"[""{name}""]"'),
        ("path,labels", "{id}.jpg,['{name}']"),
        ("", "train/{id}.jpg {name}"),
        ("path label", "./train/{id}.jpg   {name}"),
        ("", "{id} {name}"),
        ("", '{{"file_name": "train/{id}.jpg", "label": "{name}", "text": "a, b"}}'),
        ("", '{{"label": ["{name}"], "id": {id}}}'),
    ],
)
def test_every_form_of_a_list_gives_the_same_files_and_classes(shop, header, line):
    splits = labelled(written(shop, header, line), None, (), "auto")
    assert splits.train == [(shop / f"train/{stem}.jpg", name) for stem, name in ROWS]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_may_be_records_or_a_mapping(shop, indent):
    records = [{"image": f"{stem}.jpg", "label": name} for stem, name in ROWS]
    for content in (records, {one["image"]: one["label"] for one in records}):
        (shop / "a.json").write_text(json.dumps(content, indent=indent))
        assert read(shop / "a.json")[0] == EXPECTED


def test_lines_may_have_spaces_in_their_paths_and_a_split_after_the_label(tmp_path):
    (tmp_path / "a.txt").write_text("my cats/a 1.jpg 0 train\nb.jpg 1 train\nc.jpg 1 val\n")
    assert read(tmp_path / "a.txt")[:2] == ([("0", "a 1"), ("1", "b")], [("1", "c")])


def test_a_missing_file_is_not_replaced_by_its_namesake_or_taken_for_the_header(shop):
    (shop / "train/1000.jpg").unlink()
    assert labelled(written(shop, "key,kind", "{id},{name}"), None, (), "auto").train[0] == (
        shop / "1000",
        "apple",
    )
    assert labelled(written(shop, "", "{id},{name}", "test.csv"), None, (), "auto").train[0] == (
        shop / "test/1000.jpg",
        "apple",
    )


def test_another_machines_path_does_not_find_a_namesake_in_another_split(tmp_path):
    tree(tmp_path, *(f"test/apple/{stem}.jpg" for stem, _ in ROWS))
    table = written(tmp_path, "path,label", "old/train/apple/{id}.jpg,{name}")
    assert not any(file.exists() for file, _ in labelled(table, None, (), "auto").train)


@pytest.mark.parametrize(("heading", "marks"), [("is_test", "01"), ("is_train", "10")])
def test_rows_that_a_flag_sets_apart_are_not_learned(tmp_path, heading, marks):
    (table := tmp_path / "a.csv").write_text(
        f"path,label,{heading}\n1.jpg,a,{marks[0]}\n2.jpg,a,{marks[1]}"
    )
    assert read(table) == ([("a", "1")], [("a", "2")], "test")


def test_files_may_lie_in_several_folders_but_not_twice(tmp_path):
    tree(tmp_path, *(f"part{n % 2}/{stem}.png" for n, (stem, _) in enumerate(ROWS)))
    table = written(tmp_path, "id,label", "{id},{name}")
    assert read(table)[0] == EXPECTED
    tree(tmp_path, "small/1001.png")
    with pytest.raises(InputError, match=r"line 3: '1001' may be any.*\n.*part1.*\n.*small"):
        read(table)


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        (
            "file,dx,site",
            "{id},{name},arm",
            "the label. Its columns are: file, dx, site. .*label_col",
        ),
        ("file,caption", "{id},{name} number {n}", "which column is the label"),
        ("file,sku,shop", "{id},{name}{n},north", "which column is the label"),
        ("file,label,label", "{id},{name},x", "which column is the label"),
        ("file,group", "{id},{name}", "which column is the label"),
        ("a,b,label", "{id}.jpg,{id}.png,{name}", "the path. Its columns are: a, b, label"),
        ("file,label", "{id},{name},dog", "line 2: 'dog' has no heading"),
        ("file,a,b,c,d", "{id},{hot},1", "9 lines.*\n  line 2: a and d marked"),
        ("file,a,b,c,target", "{id},{hot},1", "which column is the label"),
        ("file,a,b", "{id},0,0", "line 2: no class marked"),
        ("", "{id}.jpg {hot}", "several labels|which column"),
        ("", '{{"file": "{id}", "label": null}}', "line 2: it gives no path and label"),
        ("", '{{"file": "{id}", "label": {name}}}', "line 2: it is not valid JSON"),
    ],
)
def test_unclear_columns_are_refused(shop, header, line, message):
    with pytest.raises(InputError, match=message):
        read(written(shop, header, line))


def test_a_class_called_target_is_one_of_the_one_hot_columns(shop):
    table = written(shop, "file,background,other,target", "{id},{hot}")
    assert classes(table) == ["background", "other", "target"]
    assert classes(table, label_column="target") == ["0", "1"]


def test_a_faulty_one_hot_cell_is_named(shop):
    table = written(shop, "file,background,other,target", "{id},{hot}")
    table.write_text(table.read_text().replace("1001,0,1", "1001,0,NaN"))
    with pytest.raises(InputError, match="line 3: other has 'NaN'"):
        read(table)


def test_a_column_of_remarks_is_not_the_label(shop):
    table = written(shop, "id,diagnosis,remarks", "{id},{name},")
    table.write_bytes(table.read_bytes() + b"blurred")
    assert read(table)[0] == EXPECTED


def test_columns_can_be_chosen_by_heading_or_number(shop):
    table = written(shop, "left,right,label,Fine Kind,a,b,c", "x.jpg,{id}.jpg,pet,{name},{hot}")
    for path, label in (("right", "Fine Kind"), ("2", "fine_kind"), ("RIGHT", "4")):
        assert read(table, path_column=path, label_column=label)[0] == EXPECTED
    assert classes(table, path_column="right", label_column="a,b,c") == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"no column 'kind'\. Its columns are: left, right, label"):
        read(table, label_column="kind")
    with pytest.raises(InputError, match="is a folder, which has no columns"):
        read(shop, label_column="label")


@pytest.mark.parametrize("command", ["learn", "eval", "train"])
def test_the_flags_reach_the_reading_and_do_not_stay_with_the_model(command):
    others = ["--config=folder.py"] if command == "train" else ["--data=a.csv"]
    flags = parsed(command, ["--workdir=w", "--path_column=a", "--label_column=2", *others])
    saved = learning_config(None, default_config(), flags.overrides)
    assert Reading.of(saved.data)[-2:] == ("a", "2")
    later = base_config(saved, None).data
    assert (later.path_column, later.label_column) == ("", "")


@pytest.mark.parametrize(
    "cell",
    [
        *("NaN", "nan", "n/a", "NA", "None", "NULL", "<NA>", "#N/A", "#VALUE!", "-", "?", "-1"),
        *("[]", "{}", '["cat", "dog"]', "['cat' 'dog']", "('cat', 'dog')", "[null]", "[0, 1]"),
        *("cat;dog", "owl|hen", "cat, owl", "cat dog", "cat/dog", "cat and dog", "0 7", "7,0"),
        *("4.00638E+12", "007", "Null", "undefined", "inf", "#NV"),
    ],
)
def test_a_cell_that_is_not_one_name_is_refused_unless_it_is_meant(tmp_path, cell):
    names = ["cat", "dog", "0", "7"]
    table = with_labels(tmp_path, [*names, cell])
    with pytest.raises(InputError, match=r"1 line .*layout=plain.\n  line 6: "):
        read(table, known=names)
    assert cell in classes(table, layout="plain")
    assert cell in classes(table, known=[*names, cell])


@pytest.mark.parametrize(
    "names",
    [
        ["none", "Na", "scratch"],
        ["-1", "1"],
        ["+", "-", "7"],
        ["1.0", "1.5", "2.0"],
        ["007", "010", "12E3", "4006381333931"],
        ["tench, Tinca tinca", "hot dog", "dog", "T-shirt/top", "salt & pepper", "C++", "(old) C"],
    ],
)
def test_names_that_only_look_odd_stand(tmp_path, names):
    assert classes(with_labels(tmp_path, names)) == sorted(names)


def test_a_column_of_measurements_is_refused_and_one_of_sizes_is_not(tmp_path):
    sizes = [f"{size / 2}" for size in range(10, 30)]
    with pytest.raises(InputError, match=r"line 3: '5\.5' is a measurement"):
        read(with_labels(tmp_path, sizes))
    assert classes(with_labels(tmp_path, sizes * 2)) == sorted(sizes)


def test_whole_numbers_are_read_as_they_were_before_pandas_rewrote_them(tmp_path):
    table = with_labels(tmp_path, ["0.0", "1", "1.0", "2.000000000000000000e+00", "[3]", '="04"'])
    assert classes(table) == ["0", "04", "1", "2", "3"]
    assert classes(with_labels(tmp_path, ["1.0", "2.0"]), known=["1.0", "2.0"]) == ["1.0", "2.0"]
    assert classes(with_labels(tmp_path, ["1.0", "2.0"]), known=["1.0"]) == ["1.0", "2.0"]
    with pytest.raises(InputError, match="'7' is the same number as '007'"):
        read(with_labels(tmp_path, ["7"]), known=["007"])


def test_rows_marked_unlabelled_are_left_out(shop, capsys):
    assert classes(written(shop, "file,a,b,Unlabeled", "{id},{hot}")) == ["a", "b"]
    assert "Not using the 3 unlabelled images" in capsys.readouterr().err


def test_a_group_column_gives_the_groups_and_never_the_labels(tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "Group,Foto,Art,split\np1,1.jpg,a,train\n,2.jpg,a,train\np2,3.jpg,b,val"
    )
    assert read(table)[:2] == ([("a", "1"), ("a", "2")], [("b", "3")])
    groups = {str(tmp_path / "1.jpg"): "p1", str(tmp_path / "3.jpg"): "p2"}
    assert labelled(table, None, (), "auto").groups == groups
    assert not labelled(with_labels(tmp_path, "ab"), None, (), "auto").groups
