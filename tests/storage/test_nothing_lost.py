"""Kills, full disks, damage and other processes, around `learn`."""

import json
import os
import resource
import shutil
import signal
import time

import filelock
import numpy as np
import pytest
from lessons import (
    CONFIG,
    MONDAY,
    TUESDAY,
    as_arrays,
    assert_same_model,
    files_of,
    unseen,
    write_folder,
)
from tiny import PLUGIN, python

import aspil_jax
from aspil_jax.storage.checkpoints import Checkpoints
from aspil_jax.storage.workdir import Workdir

pytestmark = pytest.mark.xdist_group("taught")  # all share its compiled steps

OFTEN = "--config.train.snapshot_seconds=0"


@pytest.fixture
def tuesday(copy_of, tmp_path):
    """Monday's model, and the command that teaches it Tuesday's classes."""
    workdir, data = copy_of("replay", task=1), write_folder(tmp_path / "data", TUESDAY)
    return workdir, ["learn", f"--workdir={workdir}", f"--data={data}"]


def test_predict_works_beside_a_learn_that_is_then_killed(tuesday, taught, cli, tmp_path):
    workdir, command = tuesday
    rolling, images = workdir / "checkpoints" / "rolling", as_arrays(MONDAY)[0]
    expected = aspil_jax.load(workdir).predict_proba(images)
    with python("-m", "aspil_jax.main", *command, OFTEN, PLUGIN) as process:
        while not any(int(p.name) >= 3 for p in rolling.glob("*") if p.name.isdecimal()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)  # wherever it is, and still holding the lock
        try:
            assert cli("predict", f"--workdir={workdir}", tmp_path / "data")[0] == 0
            for writer in (command, ["undo", command[1]], ["prune", command[1]]):
                status, _, errors = cli(*writer)
                assert (status, "Another process" in errors) == (2, True)
        finally:
            process.kill()
    np.testing.assert_array_equal(aspil_jax.load(workdir).predict_proba(images), expected)
    assert Workdir(workdir).checkpoints.load_rolling(2).steps_done >= 3
    assert cli(*command)[0] == 0
    assert_same_model(workdir, taught("replay"))


def test_what_a_kill_leaves_before_any_rename_loads_and_is_finished(
    tuesday, taught, cli, tmp_path, monkeypatch
):
    """A reader's view of the workdir changes only by renames, so these are all the cases."""
    (workdir, command), left = tuesday, []

    def copying_first(rename):
        def watched(source, target, **rest):
            if str(workdir) in str(target):
                left.append(shutil.copytree(workdir, tmp_path / str(len(left))))
            return rename(source, target, **rest)

        return watched

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        assert cli(*command)[0] == 0
    assert {aspil_jax.load(killed).task for killed in left} == {1, 2}
    for killed in left:
        assert cli("learn", f"--workdir={killed}", command[2])[0] == 0
        assert_same_model(killed, taught("replay"))
        assert json.loads((killed / "results.json").read_text())["task_sizes"] == [3, 2]


@pytest.mark.parametrize("room", [0, 400, 20_000])  # ends the first event, a later one, a snapshot
def test_a_full_disk_keeps_the_model_and_the_same_command_finishes(tuesday, taught, cli, room):
    workdir, command = tuesday
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, _, errors = cli(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, aspil_jax.load(workdir).task) == (1, 1)
    assert "make room and repeat the command" in errors
    assert cli(*command)[0] == 0
    assert_same_model(workdir, taught("replay"))


@pytest.fixture
def interrupt(monkeypatch):
    """Stops a `learn` at its first snapshot in a stage."""
    save = Checkpoints.save_rolling

    def learn(workdir, classes, stage=0):
        def save_and_stop(self, snapshot):
            if snapshot.stage == stage:
                save(self, snapshot)
                raise KeyboardInterrupt

        overrides = {"train.snapshot_seconds": 0}
        with monkeypatch.context() as patch:
            patch.setattr(Checkpoints, "save_rolling", save_and_stop)
            with pytest.raises(KeyboardInterrupt):
                aspil_jax.learn(workdir, *as_arrays(classes), config=CONFIG, overrides=overrides)

    return learn


def test_each_learn_resumes_its_own_work_and_no_other(taught, interrupt, tmp_path):
    interrupt(tmp_path, MONDAY, stage=1)
    aspil_jax.learn(tmp_path, *as_arrays(MONDAY), config=CONFIG)
    interrupt(tmp_path, unseen(TUESDAY), stage=1)
    aspil_jax.learn(tmp_path, *as_arrays(TUESDAY))
    assert_same_model(tmp_path, taught("aspil"))


def test_undo_after_an_unfinished_learn_keeps_every_finished_task(copy_of, interrupt):
    workdir = copy_of("aspil", task=1)
    interrupt(workdir, TUESDAY)
    assert aspil_jax.undo(workdir) == 2
    assert aspil_jax.load(workdir).task == 1
    assert not (workdir / "checkpoints" / "rolling").exists()


def change_a_byte_of_the_arrays(workdir):
    files = (file for file in (workdir / "checkpoints/tasks/2").rglob("*") if file.is_file())
    largest = max(files, key=lambda file: file.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)


def edit_the_record(old, new):
    def edit(workdir):
        record = workdir / "checkpoints/tasks/2/record/metadata"
        record.write_text(record.read_text().replace(old, new))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (change_a_byte_of_the_arrays, "Cannot read the snapshot"),
        (edit_the_record("<b>", "<i>"), "its content has changed"),
        (edit_the_record('"format_version": 4', '"format_version": 5'), "has format 5"),
        (lambda workdir: shutil.rmtree(workdir / "checkpoints"), "holds"),
    ],
)
def test_a_damaged_or_newer_workdir_is_refused_and_left_alone(
    copy_of, cli, tmp_path, damage, message
):
    workdir, data = copy_of("replay"), write_folder(tmp_path / "data", {"x": (7, range(5))})
    damage(workdir)
    before = files_of(workdir)
    for command, *flags in (["learn", f"--data={data}"], ["predict", data], ["eval"], ["prune"]):
        status, _, errors = cli(command, f"--workdir={workdir}", *flags)
        assert (status, message in errors, files_of(workdir)) == (2, True, before)


def test_a_lock_left_on_a_file_system_without_flock_is_named_with_the_way_out(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("filelock.FileLock", filelock.SoftFileLock)
    (lock := tmp_path / ".lock").write_text("4321\nanother-node\n")
    with pytest.raises(aspil_jax.InputError) as refusal, Workdir(tmp_path).writing():
        pass
    assert f"delete {lock} and repeat" in str(refusal.value)
    lock.unlink()
    with Workdir(tmp_path).writing():
        assert lock.exists()
