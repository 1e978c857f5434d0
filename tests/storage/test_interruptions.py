"""Real signals, lost snapshots and damaged ones, around every command that changes a model."""

import json
import os
import shutil
import signal
import time
from pathlib import Path
from unittest import mock

import pytest
from lessons import as_arrays, assert_same_model, files_of, write_folder
from tiny import output_of, python

import aspil_jax
from aspil_jax.photos import lesson
from aspil_jax.storage.workdir import Workdir


def state_of(workdir):
    snapshot = Workdir(workdir).snapshot()
    return snapshot.revision, snapshot.class_names


@pytest.mark.filterwarnings("error:.*lacks its newest snapshot")
def test_a_signal_at_any_moment_leaves_the_state_before_or_after(workdir, tmp_path):
    data = write_folder(tmp_path / "data", {"x": (7, range(5))})
    aspil_jax.rename(workdir, "<b>", "one")
    aspil_jax.undo(workdir)
    commands = [
        ["learn", f"--data={data}"],
        ["rename", "<b>", "x"],
        ["merge", "--into=<b>", "=1+1"],
    ]
    commands += [["forget", "<b>"], ["undo"], ["redo"], ["prune"]]
    script = Path(__file__).with_name("signalled_commands.py")
    lines = output_of(python(script, workdir, tmp_path, json.dumps(commands))).splitlines()
    before, statuses = state_of(workdir), set()
    for command, left, number, status, errors in map(json.loads, lines):
        now, after = state_of(left), state_of(tmp_path / command)
        assert (now in (before, after), "Traceback" in errors) == (True, False), errors
        assert status in (0, 130 if number == signal.SIGINT else -number)
        if number != signal.SIGKILL and command != "learn":
            assert now == (before if status else after)
        if command != "prune":  # no finished state is gone
            assert len(list(Path(left).glob("checkpoints/[tu]*/[0-9]*/record"))) >= 3
        statuses.add(status)
    assert statuses == {0, 130, -signal.SIGKILL, -signal.SIGTERM}


@pytest.mark.parametrize("library", ["numpy", "jaxlib"])
def test_ctrl_c_during_the_imports_stops_an_undo_quietly(workdir, library):
    before = files_of(workdir)
    with python("-m", "aspil_jax.main", "undo", f"--workdir={workdir}") as process:
        while library not in Path(f"/proc/{process.pid}/maps").read_text():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, errors) == (130, "\nInterrupted. The model was not changed.\n")
    assert files_of(workdir) == before


def test_undo_after_a_learn_that_was_still_reading_keeps_the_last_task(workdir, two_calls, cli):
    with mock.patch.object(lesson, "labelled", side_effect=KeyboardInterrupt):
        assert cli("learn", f"--workdir={workdir}", "--data=photos")[0] == 130
    assert "task 3, which had not finished" in cli("undo", f"--workdir={workdir}")[1]
    assert_same_model(workdir, two_calls)
    assert cli("learn", f"--workdir={workdir}", "--data=photos")[0] == 2
    assert aspil_jax.undo(workdir) == 2


def test_a_copy_without_its_newest_snapshot_warns_and_cannot_be_changed(workdir, cli, tmp_path):
    shutil.rmtree(workdir / "checkpoints/tasks/2")
    before, data = files_of(workdir), write_folder(tmp_path / "data", {"x": (7, range(5))})
    with pytest.warns(UserWarning, match="lacks its newest snapshot, checkpoints/tasks/2"):
        assert aspil_jax.load(workdir).task == 1
    for command, *words in (
        ["learn", f"--data={data}"],
        ["forget", "<b>"],
        ["undo"],
        ["redo"],
        ["prune"],
    ):
        status, _, errors = cli(command, f"--workdir={workdir}", *words)
        assert (status, "lacks its newest" in errors, files_of(workdir)) == (2, True, before)
    (workdir / "results.json").unlink()
    assert aspil_jax.learn(workdir, *as_arrays({"x": (7, range(5))})).task == 2


def test_a_damaged_snapshot_gives_a_python_caller_one_error_and_can_be_undone(copy_of):
    workdir = copy_of("aspil")
    largest = max(workdir.glob("checkpoints/tasks/2/**/d/*"), key=os.path.getsize)
    os.truncate(largest, os.path.getsize(largest) // 2)
    program = f"""
import time, aspil_jax
try:
    aspil_jax.load({str(workdir)!r})
except aspil_jax.InputError as error:
    time.sleep(0.2)
    print(error)
"""
    output, errors = python("-c", program).communicate()
    assert ("Cannot read the snapshot" in output, "Traceback" in errors) == (True, False)
    assert (aspil_jax.undo(workdir), aspil_jax.load(workdir).task) == (2, 1)
