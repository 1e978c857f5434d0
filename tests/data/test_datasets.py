"""miniImageNet, CUB-200 and TFDS sets, as small trees in which a pixel tells an image's number."""

import io
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from fake_cifar import archive
from PIL import Image
from site_on_loopback import serving
from tiny import tiny_config

import aspil_jax
from aspil_jax import InputError
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import cub200, mini_imagenet
from aspil_jax.data.tasks import load_curriculum

SMALL = Reading((8, 8, 3))


def png(number, mode="RGB", size=(12, 9)):
    content = io.BytesIO()
    Image.new("L", size, number).convert(mode).save(content, "png")
    return content.getvalue()


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def contents(split):
    assert split.images.shape[1:] == (8, 8, 3)
    return list(zip(split.images[:, 0, 0, 2].tolist(), split.labels.tolist(), strict=True))


# Three classes of twelve images; the last two of each are test images.
MINI = [(number, number // 12) for number in range(36)]
MINI_SPLIT = [[pair for pair in MINI if (pair[0] % 12 >= 10) == test] for test in (False, True)]
PARTS = {
    "few-shot": lambda number: ("val", "train", "test")[number // 12],
    "by image": lambda number: "test" if number % 12 >= 10 else "train",
    "flat": lambda number: "",
}


def write_mini(root, part_of, listed):
    lists = {}
    for number, label in reversed(MINI):
        name, part = f"n0{label}{number:04d}.jpg", part_of(number)
        write(root / ("images" if listed else f"{part}/n0{label}".lstrip("/")) / name, png(number))
        lists.setdefault(part, ["filename,label"]).append(f"{name},n0{label}")
    for part, lines in lists.items() if listed else ():
        write(root / f"{part}.csv", "\n".join(lines) + "\n")
    return root


def assert_is_mini(location):
    dataset = mini_imagenet.load(location, SMALL)
    assert [contents(dataset.train), contents(dataset.test)] == MINI_SPLIT
    assert dataset[2:] == (("n00", "n01", "n02"), "test")


@pytest.mark.parametrize(
    ("parts", "listed"),
    [("few-shot", True), ("few-shot", False), ("by image", True), ("by image", False), ("flat", 0)],
)
def test_every_layout_of_mini_imagenet_gives_the_same_split(tmp_path, parts, listed):
    assert_is_mini(write_mini(tmp_path / "Mini-ImageNet", PARTS[parts], listed))
    assert_is_mini(tmp_path)


@pytest.mark.parametrize("listed", [True, False])
def test_no_part_is_passed_over_for_the_spelling_of_its_name(tmp_path, listed):
    def part_of(number):
        return ("validation", "Training", "TEST")[number // 12]

    root = write_mini(tmp_path / "miniImageNet/mini_imagenet", part_of, listed)
    assert_is_mini(tmp_path)
    write(root / ("val.csv" if listed else "val/n00/1.png"), png(1))
    with pytest.raises(InputError, match=r"has both val.* and validation"):
        mini_imagenet.load(tmp_path, SMALL)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.partition("\n")[2],
        lambda text: text.replace("\n", "\r").replace(",", " , ").replace("label", "Label"),
        lambda text: "\n" + "".join(f'7,"{x}"\n'.replace(",n0", '","n0') for x in text.split()[1:])
        .join([",filename,label\n", ",,\n\n"]),
    ],
)  # fmt: skip
def test_lists_read_as_spreadsheets_save_them(tmp_path, saved):
    table = write_mini(tmp_path, PARTS["few-shot"], listed=True) / "val.csv"
    write(table, saved(table.read_text()))
    assert_is_mini(tmp_path)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda text: text.encode("utf-16"), "val.csv is not UTF-8"),
        (lambda text: text.encode("utf-16-le"), "val.csv is UTF-16"),
        (lambda text: text + "n000000.jpg", "val.csv, line 14: it gives no path and label"),
        (lambda text: "", "ends before its first image"),
        (lambda text: text + "gone.jpg,n00", "1 image that cannot be found, such as .*gone.jpg"),
        (lambda text: text + "n010012.jpg,n01", "name n010012.jpg 2 times"),
        (lambda text: text.replace("0.jpg,n00", "0.jpg,n01"), "share only some of their 3"),
    ],
)
def test_a_faulty_list_is_named_with_its_fault(tmp_path, saved, message):
    table = write_mini(tmp_path, PARTS["few-shot"], listed=True) / "val.csv"
    write(table, saved(table.read_text()))
    with pytest.raises(InputError, match=message):
        mini_imagenet.load(tmp_path, SMALL)


def test_without_mini_imagenet_the_message_gives_the_layouts(tmp_path):
    with pytest.raises(InputError, match=r"no usable miniImageNet.*train\.csv"):
        mini_imagenet.load(tmp_path / "absent", SMALL)


def write_cub(parent):
    """Images 1 to 12, of which the odd ones are for training and the fourth is greyscale."""
    root, classes = parent / "CUB_200_2011", {1: "001.Auk", 2: "002.Least Tern"}
    label = {number: 1 + (number > 6) for number in range(12, 0, -1)}
    paths = {number: f"{classes[label[number]]}/{number}.jpg" for number in label}
    for number, path in paths.items():
        write(root / "images" / path, png(number, "L" if number == 4 else "RGB", (9, 8 + number)))
    tables = {"classes": classes, "images": paths, "image_class_labels": label}
    for name, table in (tables | {"train_test_split": {n: n % 2 for n in label}}).items():
        write(root / f"{name}.txt", "".join(f"{key} {value}\n" for key, value in table.items()))
    return root


def assert_is_cub(location):
    dataset = cub200.load(location, SMALL)
    assert dataset.class_names == ("001.Auk", "002.Least Tern")
    for first, split in enumerate(dataset[:2], 1):
        assert contents(split) == [(number, number > 6) for number in range(first, 13, 2)]


def test_cub200_reads_from_its_folder_or_archive_or_their_parent(tmp_path):
    folder = write_cub(tmp_path / "birds")
    for file in folder.glob("*.txt"):
        file.write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    packed = archive(folder, tmp_path / "packed")
    for location in (folder, folder.parent, packed, packed.parent):
        assert_is_cub(location)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classes.txt", None, "lacks classes.txt"),
        ("images/001.Auk/3.jpg", None, "cannot be found, such as images/001.Auk/3.jpg"),
        ("images/001.Auk/3.jpg", "<html>", r"3\.jpg: damaged"),
        ("classes.txt", "1 Auk\n\n2\n", "classes.txt, line 3"),
        ("classes.txt", "0 Auk\n1 Tern\n", "must use the numbers of classes.txt"),
        ("train_test_split.txt", "1 1\n", "do not list the same images"),
    ],
)
def test_a_damaged_cub200_is_named_with_its_fault(tmp_path, name, content, message):
    file = write_cub(tmp_path) / name
    write(file, content) if content else file.unlink()
    with pytest.raises(InputError, match=message):
        cub200.load(tmp_path, SMALL)


def test_cub200_downloads_once_and_a_damaged_download_is_not_kept(tmp_path, monkeypatch, capsys):
    file = archive(write_cub(tmp_path), tmp_path / "site")
    with serving(file, cub200, monkeypatch):
        assert_is_cub(tmp_path / "data")
        write(file, file.read_bytes()[::-1])
        with pytest.raises(InputError, match=r"download failed.*checksum"):
            cub200.load(tmp_path / "other", SMALL)
    assert not list(tmp_path.glob("other/*.tgz"))
    assert capsys.readouterr().out == ""
    assert_is_cub(tmp_path / "data")
    with pytest.raises(InputError, match="Download it again"):
        cub200.load(file, SMALL)


def prepare(data_dir, splits, label=None, keys=("photo", "kind")):
    """A TFDS set named `small_set` of greyscale images, with a list of labels for each split."""
    label = label or tfds.features.ClassLabel(names=["ant", "bee"])

    class SmallSet(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.2.0")

        def _info(self):
            image = tfds.features.Image(shape=(None, None, 1))
            features = tfds.features.FeaturesDict({"photo": image, "kind": label})
            return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)

        def _split_generators(self, _):
            return {name: self._generate_examples(labels) for name, labels in splits.items()}

        def _generate_examples(self, labels):
            for key, kind in enumerate(labels):
                yield key, {"photo": png(100 + 50 * kind, "L", (9, 9 + key)), "kind": kind}

    options = tfds.download.DownloadConfig(try_download_gcs=False)
    builder = SmallSet(data_dir=data_dir, file_format="array_record")
    builder.download_and_prepare(download_config=options)


def from_tfds(data_dir, name="small_set"):
    fields = {"name": f"tfds:{name}", "dir": data_dir, "image_size": 8, "task_sizes": (1, 1)}
    data = {f"data__{field}": value for field, value in fields.items()}
    return load_curriculum(tiny_config(data__class_order="ant,bee", **data).data)


@pytest.fixture
def no_builders_kept():
    with tfds.core.registered.skip_registration():
        yield


@pytest.mark.parametrize(
    ("others", "trained", "scored", "scored_on"),
    [
        ({"test": [1, 0], "validation": [0]}, 5, [0, 1], "test"),
        ({"test": [-1, -1], "validation": [1]}, 5, [1], "validation"),
        ({}, 4, [0, 1], "validation"),
    ],
)
def test_a_tfds_set_is_scored_on_its_best_labelled_split(
    tmp_path, no_builders_kept, others, trained, scored, scored_on
):
    prepare(tmp_path, {"train": [0, 1] * 5, **others})
    for name in ("small_set", "small_set:1.2.0"):  # the second comes from the cache
        tasks = from_tfds(tmp_path, name)
        assert sorted(contents(tasks.train)) == [(100, 0)] * trained + [(150, 1)] * trained
        assert sorted(contents(tasks.test)) == [(100 + 50 * label, label) for label in scored]
        assert (tasks.class_names, tasks.scored_on) == (("ant", "bee"), scored_on)


def test_a_tfds_set_that_cannot_serve_is_refused_with_the_reason(tmp_path, no_builders_kept):
    with pytest.raises(InputError, match="--file_format=array_record"):
        from_tfds(tmp_path)
    prepare(tmp_path, {"train": [0, 1]}, label=np.int64)
    with pytest.raises(InputError, match="not an image classification set"):
        from_tfds(tmp_path)
    for config in ("big", "tiny"):
        shutil.copytree(tmp_path / "small_set", tmp_path / "two" / config)
    with pytest.raises(InputError, match="tfds:two/big\n  tfds:two/tiny"):
        from_tfds(tmp_path, "two")


@pytest.mark.parametrize(
    ("file", "name", "side", "stem", "sizes"),
    [
        ("mini_imagenet.py", "mini_imagenet", 84, "pooled", (10,) * 10),
        ("mini_imagenet_6.py", "mini_imagenet", 84, "pooled", (5, 15, 20, 20, 20, 20)),
        ("cub200.py", "cub200", 224, "imagenet", (10,) * 20),
        ("cifar100_50_first.py", "cifar100", 32, "plain", (50, 10, 10, 10, 10, 10)),
    ],
)
def test_the_other_protocols_keep_the_papers_recipe(file, name, side, stem, sizes):
    config, paper = aspil_jax.load_config(file), aspil_jax.load_config("cifar100.py")
    data = config.data
    assert (data.name, data.image_size, config.model.stem) == (name, side, stem)
    assert data.task_sizes == sizes
    assert (config.aspil, config.train, config.memory) == (paper.aspil, paper.train, paper.memory)
