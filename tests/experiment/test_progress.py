import itertools
import re

import pytest
from tiny import tiny_config

import aspil_jax
from aspil_jax.experiment.announcement import announcement
from aspil_jax.learners import time_left
from aspil_jax.learners.plan import make_plan
from aspil_jax.learners.progress import Progress


@pytest.fixture
def after_steps(monkeypatch, capsys):
    """Returns what a run of `total` steps prints, if its first ones take these working seconds."""

    def printed(total, seconds, command="train", stages=()):
        now = 0.0
        monkeypatch.setattr(time_left, "working_seconds", lambda: now)
        progress = Progress(None, 1, range(total), 0, command)
        for step, task in itertools.zip_longest(seconds, stages):
            if task:
                progress.start_stage(task, "train")
            now += step
            progress.advance(1)
        progress.close()
        return capsys.readouterr().err

    return printed


def test_the_time_left_goes_by_the_working_time_after_the_first_step(after_steps):
    assert after_steps(100, [500]).rstrip().endswith("? left")
    assert after_steps(100, [500, 2, 2, 2]).rstrip().endswith(" 03:12 left")


def test_the_first_tasks_quick_steps_do_not_count_once_the_second_begins(after_steps):
    printed = after_steps(66, [1, 1, 1, 9, 2, 4], stages=[1, 1, 1, 2, 2, 3])
    assert printed.rstrip().endswith(" 03:00 left")


@pytest.mark.parametrize("command", ["train", "learn"])
def test_a_cpu_run_of_days_names_the_configs_that_fit_once(after_steps, command):
    printed = after_steps(156_500, [48] * 4, command)
    assert printed.count("will take about 87 days") == 1
    assert printed.rstrip().endswith(" 87 days left")
    names = re.findall(r"\w+\.py", printed)
    assert {bool(aspil_jax.load_config(n).data.task_sizes) for n in names} == {command == "train"}


@pytest.mark.parametrize(("total", "seconds"), [(1000, [48] * 4), (156_500, [48, 5])])
def test_a_short_run_or_an_early_guess_gets_no_advice(after_steps, total, seconds):
    assert "will take" not in after_steps(total, seconds)


def test_a_run_says_its_method_steps_devices_and_workdir():
    plan = make_plan(tiny_config(method="replay"))
    assert announcement(plan, "runs/mine", 2) == (  # 12 epochs of 4, 8 and 6 batches
        "Running replay with resnet10 on digits: 7 classes in 3 tasks. It takes 216 steps on 1 CPU "
        "device, and saves in runs/mine. It resumes after task 2."
    )
