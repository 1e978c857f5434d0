import io
import os
import pickle

import pytest
import tensorflow_datasets as tfds
from fake_cifar import (
    FAKE,
    archive,
    assert_is_the_fake,
    python2_pickle,
    write_binary,
    write_pickled,
)
from PIL import Image

from aspil_jax import InputError
from aspil_jax.data.sources import cifar100


@pytest.mark.parametrize("write", [write_binary, write_pickled])
@pytest.mark.parametrize("packed", [False, True])
def test_each_published_form_reads_from_itself_or_its_parent(tmp_path, write, packed):
    source = write(tmp_path / "my [data]")
    if packed:
        source = archive(source, tmp_path / "packed [1]")
    assert_is_the_fake(cifar100.load(source))
    assert_is_the_fake(cifar100.load(source.parent))


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles_saved_again_by_python_3_read(tmp_path, protocol):
    assert_is_the_fake(cifar100.load(write_pickled(tmp_path, protocol)))


def test_python_2_pickles_read(tmp_path):
    folder = write_pickled(tmp_path)
    (folder / "train").write_bytes(python2_pickle(FAKE.train))
    assert_is_the_fake(cifar100.load(folder))


def test_label_names_saved_on_windows_read(tmp_path):
    names = write_binary(tmp_path) / "fine_label_names.txt"
    names.write_text(names.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert_is_the_fake(cifar100.load(tmp_path))


def test_stray_files_and_a_half_extracted_folder_do_not_hide_a_whole_copy(tmp_path):
    folder = write_pickled(tmp_path)
    for parent in (tmp_path, folder):
        (parent / "train.bin").write_text("another project's")
    assert_is_the_fake(cifar100.load(tmp_path))
    archive(folder, tmp_path)
    (folder / "test").unlink()
    assert_is_the_fake(cifar100.load(tmp_path))


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_pickled(tmp_path) / "train").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(InputError, match=r"would run \w+\.mkdir"):
        cifar100.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def shorten(file):
    file.write_bytes(file.read_bytes()[:-2000])


@pytest.mark.parametrize(
    ("write", "name", "damage", "message"),
    [
        (write_binary, "train.bin", shorten, "train.bin is cut short"),
        (write_binary, "test.bin", os.remove, "it lacks test.bin"),
        (write_binary, "fine_label_names.txt", lambda f: f.write_text("a\n"), "names 1 classes"),
        (write_binary, "test.bin", lambda f: f.write_bytes(b""), "its test labels"),
        (write_pickled, "train", shorten, "truncated"),
        (write_pickled, "meta", os.remove, "it lacks meta"),
    ],
)
def test_a_damaged_folder_is_named_with_its_fault(tmp_path, write, name, damage, message):
    damage(write(tmp_path) / name)
    with pytest.raises(InputError, match=f"cifar-100-.*{message}"):
        cifar100.load(tmp_path)


@pytest.mark.parametrize("damage", [shorten, lambda file: file.write_text("<html>")])
def test_a_broken_archive_is_named(tmp_path, damage):
    damage(archive(write_binary(tmp_path), tmp_path / "packed"))
    with pytest.raises(InputError, match=r"cifar-100-binary\.tar\.gz: .*Download it again"):
        cifar100.load(tmp_path / "packed")


def prepare_as_the_first_release_did(data):
    class AspilCifar100(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "id": tfds.features.Text(),
                "image": tfds.features.Image(shape=(32, 32, 3)),
                "label": tfds.features.ClassLabel(names=FAKE.class_names),
            }
            features = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {name: self._generate_examples(name) for name in ("train", "test")}

        def _generate_examples(self, name):
            for index, (pixels, label) in enumerate(zip(*getattr(FAKE, name), strict=True)):
                Image.fromarray(pixels).save(png := io.BytesIO(), "png")
                yield index, {"id": f"{index:05d}", "image": png.getvalue(), "label": int(label)}

    builder = AspilCifar100(data_dir=data, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def test_tfds_records_read_from_any_of_their_folders(tmp_path):
    prepare_as_the_first_release_did(tmp_path)
    for location in (tmp_path, tmp_path / "aspil_cifar100", tmp_path / "aspil_cifar100" / "1.0.0"):
        assert_is_the_fake(cifar100.load(location))
    shorten(next(tmp_path.glob("*/*/*train.array_record*")))
    with pytest.raises(InputError, match="Cannot read the TFDS folder"):
        cifar100.load(tmp_path)
