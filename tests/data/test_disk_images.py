"""Sets that stay on disk. The limit is lowered, so that a few small images count as many."""

import errno
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from baselines import config_of
from lessons import ON_FEATURES, assert_same_model, write_folder
from PIL import Image
from tiny import random_images, solved_config
from tiny_vit import write_encoder

import aspil_jax
from aspil_jax.data import decoded_cache, decoding, disk_images
from aspil_jax.data.disk_images import DiskImages
from aspil_jax.data.images import LabelledImages, keys_of
from aspil_jax.data.known_images import digests_of
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources.published_splits import decode_splits
from aspil_jax.data.tasks import load_curriculum

PIXELS, SMALL = random_images(12), Reading((8, 8, 3))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/aspil_jax/decoded"


@pytest.fixture
def load(tmp_path, cache, monkeypatch):
    """Loads `PIXELS` from files, and counts in `load.decode` how many were decoded."""
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"{number}.bmp")

    def call():
        listed = [(tmp_path / f"{number}.bmp", number % 3) for number in range(len(PIXELS))]
        return decode_splits(tmp_path, SMALL, listed)[0]

    call.decode = mock.Mock(wraps=decoding.decode)
    monkeypatch.setattr(decoding, "decode", call.decode)
    monkeypatch.setattr(disk_images, "MOST_IN_MEMORY", 100)
    return call


def kept_files(cache):
    return [file for file in cache.glob("*") if file.suffix != ".lock"]


def test_images_on_disk_answer_as_their_array_does(load):
    on_disk = load()
    array, others = LabelledImages(PIXELS, on_disk.labels), LabelledImages(~PIXELS, on_disk.labels)
    for change in (
        lambda s: s,
        lambda s: s.of_classes(0, 0),
        lambda s: s.of_classes(1, 3).joined(s.first_of_each_class(1)),
        lambda s: others.joined(s.without_last(1)[1]).take(np.s_[::-2]),
        lambda s: others.take([1]).joined(s).joined(others.take([2, 3]).joined(s)),
    ):
        (lazy, labels), (expected, expected_labels) = change(on_disk), change(array)
        assert isinstance(lazy, DiskImages)
        assert (lazy.shape, labels.tolist()) == (expected.shape, expected_labels.tolist())
        for use in (np.asarray, list, keys_of, digests_of, lambda x: x / 2, lambda x: x.sum(0)):
            np.testing.assert_array_equal(use(lazy), use(expected))
    for index in (3, -1, np.s_[2:9:3], [5, 5, 0], np.eye(2, dtype=int), np.s_[:, ::-1, 0]):
        np.testing.assert_array_equal(on_disk.images[index], PIXELS[index], strict=True)


def test_a_set_is_decoded_once_even_by_runs_that_start_together(load, cache):
    with ThreadPoolExecutor(3) as pool:
        loaded = [*pool.map(lambda _: load(), range(3)), load()]
    assert load.decode.call_count == len(PIXELS)
    shutil.rmtree(cache)  # a run that has begun does not mind
    for images, _ in loaded:
        np.testing.assert_array_equal(images[:], PIXELS)


def test_a_changed_file_is_noticed_and_its_set_replaces_the_earlier_one(load, cache, tmp_path):
    load()
    (file,) = kept_files(cache)
    file.with_name(f".draft-1-{file.name}").write_text("from a run that was killed")
    shutil.copy(tmp_path / "0.bmp", earlier := tmp_path / "earlier")
    shutil.copystat(tmp_path / "0.bmp", earlier)
    Image.fromarray(~PIXELS[0]).save(tmp_path / "0.bmp")
    shutil.copystat(earlier, tmp_path / "0.bmp")  # the same size and modification time
    np.testing.assert_array_equal(load().images[0], ~PIXELS[0])
    assert kept_files(cache) == [file]


@pytest.mark.parametrize("kept", [np.s_[:0], np.s_[:-3], np.s_[:500], np.s_[192:]])
def test_a_file_that_is_not_whole_is_made_again(load, cache, kept):
    load()
    (file,) = kept_files(cache)
    file.write_bytes(file.read_bytes()[kept])
    np.testing.assert_array_equal(load().images[:], PIXELS)


def test_an_unreadable_image_leaves_nothing_behind(load, cache, tmp_path):
    (tmp_path / "7.bmp").write_text("<html>")
    with pytest.raises(aspil_jax.InputError, match=r"7\.bmp: damaged"):
        load()
    assert not kept_files(cache)


def test_a_full_cache_costs_only_time_and_a_full_disk_is_named(load, cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", mock.Mock(side_effect=OSError(errno.EDQUOT, "over quota")))
        with pytest.warns(UserWarning, match="over quota.*XDG_CACHE_HOME"):
            np.testing.assert_array_equal(load().images[:], PIXELS)
    assert not kept_files(cache)
    load.decode.reset_mock()
    monkeypatch.setattr(decoded_cache.shutil, "disk_usage", lambda _: mock.Mock(free=0))
    with pytest.warns(UserWarning, match="0.0 is free"), pytest.raises(aspil_jax.InputError):
        load()
    assert not load.decode.called


def on_folders(tmp_path, method, **overrides):
    data = write_folder(tmp_path / "data", {str(n): (n, range(130)) for n in range(4)})
    fields = {"name": "folders", "dir": data, "image_size": 8, "train_per_class": 0}
    given = {f"data__{name}": value for name, value in fields.items()}
    return config_of(method, data__task_sizes=(2, 2), train__epochs=1, **given | overrides)


def test_own_images_are_kept_only_if_many_and_then_for_their_owner_alone(
    tmp_path, cache, monkeypatch, capsys
):
    data = on_folders(tmp_path, "replay").data
    few = load_curriculum(data)
    assert not cache.exists()
    monkeypatch.setattr(disk_images, "MOST_IN_MEMORY", 100)
    many = load_curriculum(data)
    (file,) = kept_files(cache)
    assert str(file) in capsys.readouterr().err
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, file)] == [0o700, 0o600]
    for one, other in zip((*few.train, *few.test), (*many.train, *many.test), strict=True):
        np.testing.assert_array_equal(one, other[:])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bic", "kept_regions", "ranpac"])
def test_a_run_from_disk_reads_a_batch_at_a_time_and_gives_the_same_model(
    method, tmp_path, cache, monkeypatch
):
    config = on_folders(tmp_path, method)
    if method == "ranpac":
        data = {
            f"data.{n}": config.data[n] for n in ("name", "dir", "task_sizes", "train_per_class")
        }
        config = solved_config(method, write_encoder(tmp_path / "vit"), **ON_FEATURES | data)
    aspil_jax.train(config, tmp_path / "in memory")

    def counted(images, index):
        sizes.append((read := original(images, index)).nbytes // PIXELS[0].nbytes)
        return read

    sizes, original = [], DiskImages.__getitem__
    monkeypatch.setattr(DiskImages, "__getitem__", counted)
    monkeypatch.setattr(disk_images, "MOST_IN_MEMORY", 100)
    aspil_jax.train(config, tmp_path / "on disk")
    assert max(sizes) == 128  # a task has over 200
    assert_same_model(tmp_path / "in memory", tmp_path / "on disk")
