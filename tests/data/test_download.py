"""The download, from a server on loopback that stalls, drops and refuses."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from baselines import config_of
from fake_cifar import archive, assert_is_the_fake, write_binary
from site_on_loopback import serving
from tiny import tiny_config

import aspil_jax
from aspil_jax import InputError
from aspil_jax.data.sources import DATASETS, cifar100, download


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(download, "_PAUSES", (0, 0, 0))
    return archive(write_binary(tmp_path), tmp_path / "site")


def test_runs_started_together_download_once_and_need_no_tfds(file, tmp_path, monkeypatch, capsys):
    for module in ("tensorflow_datasets", "array_record"):
        monkeypatch.setitem(sys.modules, module, None)
    with serving(file, cifar100, monkeypatch) as asked, ThreadPoolExecutor(2) as runs:
        for dataset in runs.map(cifar100.load, [tmp_path / "data"] * 2):
            assert_is_the_fake(dataset)
    assert len(asked) == 1
    assert capsys.readouterr().out == ""
    assert_is_the_fake(cifar100.load(tmp_path / "data"))


def test_each_try_goes_on_where_the_last_one_stopped(file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(download, "seconds_between_updates", lambda: 0)
    with serving(
        file, cifar100, monkeypatch, ["drop", "stall", 503, *["stall", "drop"] * 2]
    ) as asked:
        assert_is_the_fake(cifar100.load(tmp_path / "data"))
    starts = [start for _, start in asked]
    assert starts[0] == 0 < starts[1] < starts[2] == starts[3] < starts[4]
    assert len(starts) == 8
    assert "downloading CIFAR-100: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(("faults", "cause"), [([503] * 3, "503"), (["page"], "a web page")])
def test_a_download_that_gave_up_goes_on_at_the_next_call(
    file, tmp_path, monkeypatch, faults, cause
):
    with serving(file, cifar100, monkeypatch, ["drop", *faults]) as asked:
        with pytest.raises(InputError, match=f"{cause}.*goes on from the part"):
            cifar100.load(tmp_path / "data")
        assert_is_the_fake(cifar100.load(tmp_path / "data"))
    assert asked[-1][1] > 40_000


def test_a_server_that_ignores_ranges_is_read_from_the_start_and_not_for_ever(
    file, tmp_path, monkeypatch
):
    with serving(file, cifar100, monkeypatch, ["drop"] * 5, obeys_ranges=False):
        with pytest.raises(InputError, match="download failed"):
            cifar100.load(tmp_path / "data")
        assert_is_the_fake(cifar100.load(tmp_path / "data"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda content: content[::-1], "checksum"), (lambda _: b"<html>", "has 6 bytes, not")],
)
def test_another_file_is_refused_and_not_kept(file, tmp_path, monkeypatch, change, cause):
    with serving(file, cifar100, monkeypatch):
        file.write_bytes(change(file.read_bytes()))
        with pytest.raises(InputError, match=cause):
            cifar100.load(tmp_path / "data")
    assert not list(tmp_path.glob("data/cifar*"))


def test_a_missing_file_is_not_asked_for_again(file, tmp_path, monkeypatch):
    with serving(file, cifar100, monkeypatch, [404]), pytest.raises(InputError, match="404"):
        cifar100.load(tmp_path / "data")


@pytest.mark.parametrize(("end", "path"), [("a/", "/a/cifar-100-binary.tar.gz"), ("b?c", "/b?c")])
def test_a_mirror_is_the_archives_address_or_its_folders(file, tmp_path, monkeypatch, end, path):
    with serving(file, cifar100, monkeypatch) as asked:
        mirror = f"{cifar100.PUBLISHED.url.rpartition('/')[0]}/{end}"
        config = tiny_config(data__dir=tmp_path / "data", data__mirror=mirror)
        assert_is_the_fake(DATASETS["cifar100"](config.data))
    assert asked == [(path, 0)]


@pytest.mark.slow
def test_eval_takes_the_mirror_that_a_failed_download_suggests(file, tmp_path, monkeypatch, cli):
    small = {"data__name": "cifar100", "data__task_sizes": (2,), "train__epochs": 1}
    aspil_jax.train(config_of("finetune", data__dir=file.parent, **small), tmp_path / "run")
    with serving(file, cifar100, monkeypatch) as asked:
        mirror = cifar100.PUBLISHED.url.rpartition("/")[0] + "/copy"
        flags = [f"--config.data.dir={tmp_path}/new", f"--config.data.mirror={mirror}"]
        status, _, errors = cli("eval", f"--workdir={tmp_path / 'run'}", *flags)
    assert (status, asked) == (0, [("/copy", 0)]), errors


def test_a_mirror_that_is_no_address_is_refused():
    with pytest.raises(InputError, match=r"data\.mirror must be an address"):
        tiny_config(data__mirror="/data/cifar")


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_with_no_data_and_no_network_the_message_says_what_to_put_where(
    tmp_path, monkeypatch, listens, reason
):
    monkeypatch.setattr(download, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(download, "_PAUSES", (0, 600))  # a host that never answered gets two tries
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
