import os
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fake_cifar import FAKE, archive, python2_pickle, write_binary, write_pickled
from site_on_loopback import serving

from aspil_jax import InputError
from aspil_jax.data.sources import cifar100, download


def assert_is_the_fake(dataset):
    assert dataset.class_names == FAKE.class_names
    for got, expected in zip(
        [*dataset.train, *dataset.test], [*FAKE.train, *FAKE.test], strict=True
    ):
        np.testing.assert_array_equal(got, expected, strict=True)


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


def test_the_download_goes_through_tfds_and_its_records_then_read_offline(
    tmp_path, monkeypatch, capsys
):
    file = archive(write_binary(tmp_path), tmp_path / "site")
    data = tmp_path / "data"
    with serving(file, cifar100, monkeypatch), ThreadPoolExecutor(2) as runs_started_together:
        for dataset in runs_started_together.map(cifar100.load, [data, data]):
            assert_is_the_fake(dataset)
    assert capsys.readouterr().out == ""
    for location in (data, data / "aspil_cifar100", data / "aspil_cifar100" / "1.0.0"):
        assert_is_the_fake(cifar100.load(location))

    shorten(next(data.glob("*/*/*train.array_record*")))
    with pytest.raises(InputError, match="Cannot read the TFDS folder"):
        cifar100.load(data)


def test_a_download_with_the_wrong_checksum_is_refused(tmp_path, monkeypatch):
    file = archive(write_binary(tmp_path), tmp_path / "site")
    with serving(file, cifar100, monkeypatch):
        shorten(file)
        with pytest.raises(InputError, match=r"download failed.*Checksum"):
            cifar100.load(tmp_path / "data")


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_with_no_data_and_no_network_the_message_says_what_to_put_where(
    tmp_path, monkeypatch, listens, reason
):
    monkeypatch.setattr(download, "_PATIENCE_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/cifar-100-binary.tar.gz"
        monkeypatch.setattr(cifar100, "PUBLISHED", cifar100.PUBLISHED._replace(url=url))
        with pytest.raises(InputError, match=reason) as refusal:
            cifar100.load(tmp_path)
    assert f"in {tmp_path}," in str(refusal.value)
    assert f"Put {url} in that folder" in str(refusal.value)
