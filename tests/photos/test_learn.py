import json
import re
import shutil

import numpy as np
import pytest
from lessons import (
    CONFIG,
    MONDAY,
    TUESDAY,
    accuracy,
    as_arrays,
    assert_same_model,
    files_of,
    unseen,
    write_folder,
)
from tiny import tiny_config

import aspil_jax
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.storage.workdir import Workdir

pytestmark = pytest.mark.xdist_group("taught")  # all share its compiled steps


def results_of(workdir):
    return json.loads((workdir / "results.json").read_text(), parse_constant=pytest.fail)


def test_a_model_keeps_old_classes_whose_folder_is_gone(taught, cli):
    workdir = taught("aspil")
    model, results = aspil_jax.load(workdir), results_of(workdir)
    assert model.class_names == sorted(MONDAY) + sorted(TUESDAY)
    assert min(accuracy(model, unseen(classes)) for classes in (MONDAY, TUESDAY)) > 70
    assert (results["task_sizes"], results["memory_counts"]) == ([3, 2], [10] * 5)
    held_out, counts, _ = Workdir(workdir).snapshot().held_out_set
    assert np.bincount(held_out.labels).tolist() == [6, 6, 6, *counts[3:]]
    assert counts == pytest.approx([10] * 5, abs=3)  # near copies go together
    old, new = results["accuracy_matrix"][1]
    assert results["final_accuracy"] == pytest.approx(0.6 * old + 0.4 * new, abs=1)
    for task in (1, 2):
        scored = json.loads(
            cli("eval", f"--workdir={workdir}", f"--task={task}", "--format=json")[1]
        )
        assert scored["accuracy"] == results["accuracy"][task - 1]


def test_the_command_on_a_moved_workdir_equals_the_python_form(taught, copy_of, cli, tmp_path):
    workdir, data = copy_of("replay", task=1), write_folder(tmp_path / "data", TUESDAY)
    (data / "麻雀" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    before, command = files_of(workdir), ["learn", f"--workdir={workdir}", f"--data={data}"]
    status, _, errors = cli(*command)
    assert (status, files_of(workdir)) == (2, before)
    assert "cut.jpg" in errors

    status, output, errors = cli(*command, "--skip_unreadable")
    assert status == 0
    assert re.search(
        r"Task 2 has \d\d training images:\n  café au lait: 40\n  麻雀: \d\d\n", errors
    )
    assert "After task  2 (  5 classes):  old " in output
    assert_same_model(workdir, taught("replay"))


def test_the_same_data_again_says_so_and_changes_nothing(copy_of, cli, tmp_path):
    workdir, data = copy_of("replay"), write_folder(tmp_path / "renamed", MONDAY)
    before = files_of(workdir)
    status, _, errors = cli("learn", f"--workdir={workdir}", f"--data={data}")
    assert (status, files_of(workdir)) == (0, before)
    assert "already learned" in errors


def test_a_folder_that_has_grown_gives_only_its_new_images(taught, copy_of):
    workdir = copy_of("replay", task=1)
    aspil_jax.learn(workdir, *as_arrays(MONDAY | TUESDAY))
    assert_same_model(workdir, taught("replay"))


@pytest.mark.slow
def test_odd_tasks_train(tmp_path):
    """One class first, a single image, less than a batch, and a task of known classes alone."""
    tasks = [
        {"zero": (0, range(4))},
        {"one": (1, range(50)), "rare": (2, range(1)), "zero": (0, range(4, 54))},
        {"rare": (2, range(1, 51))},
        {"single": (3, range(1))},
    ]
    for classes in tasks:
        aspil_jax.learn(tmp_path, *as_arrays(classes), config=CONFIG)
    results = results_of(tmp_path)
    assert results["class_names"] == ["zero", "one", "rare", "single"]
    assert results["task_sizes"] == [1, 2, 0, 1]
    assert results["memory_counts"] == [17, 16, 16, 1]
    assert results["accuracy_matrix"][-1][2:] == [None, None]
    assert accuracy(aspil_jax.load(tmp_path, 2), unseen(tasks[0] | {"one": (1, ())})) > 80
    assert accuracy(aspil_jax.load(tmp_path), unseen(tasks[1])) > 70


@pytest.mark.slow
def test_a_model_of_one_image_has_no_accuracy_to_report(cli, tmp_path):
    model = aspil_jax.learn(
        tmp_path, *as_arrays({"a": (0, range(1))}), config=CONFIG, overrides={"method": "replay"}
    )
    assert model.predict(as_arrays(MONDAY)[0][:1]) == ["a"]
    assert results_of(tmp_path)["average_accuracy"] is None
    assert "overall       -" in cli("eval", f"--workdir={tmp_path}")[1]


@pytest.mark.parametrize(("size", "counts"), [(0, [0] * 5), (2, [1, 1, 0, 0, 0])])
@pytest.mark.parametrize("method", ["aspil", "icarl"])
def test_a_memory_under_the_class_count_warns_and_goes_on(copy_of, method, size, counts):
    workdir = copy_of(method, task=1)
    for name, digit in [("x", 5), ("y", 6)]:
        with pytest.warns(UserWarning, match=f"memory.size is {size}"):
            model = aspil_jax.learn(
                workdir, *as_arrays({name: (digit, range(40))}), overrides={"memory.size": size}
            )
    assert results_of(workdir)["memory_counts"] == counts
    assert accuracy(model, {"y": (6, range(40))}) > 65


@pytest.mark.parametrize("method", ["replay", "icarl"])
def test_a_finished_benchmark_run_is_extended_past_its_heads_capacity(trained, tmp_path, method):
    source, before = trained(method)
    workdir = shutil.copytree(source, tmp_path / "run")
    digit = min(set(range(10)) - set(map(int, before["class_names"])))
    longer = {"train.epochs": 48}  # with 12, rounding alone moves the new class by 25 points
    model = aspil_jax.learn(workdir, *as_arrays({"new": (digit, range(75))}), overrides=longer)
    assert [Workdir(workdir).snapshot(task).architecture.capacity for task in (3, 4)] == [7, 32]
    assert [Workdir(workdir).snapshot(task).command for task in (3, 4)] == ["train", "learn"]
    results = results_of(workdir)
    assert results["accuracy_matrix"][:3] == before["accuracy_matrix"]
    assert results["old_accuracy"][-1] > before["final_accuracy"] - 20
    assert results["accuracy_matrix"][-1][-1] > 65
    assert aspil_jax.train(tiny_config(method=method, **longer), workdir) == results
    known = load_curriculum(tiny_config().data).new_images(1)
    assert (
        aspil_jax.learn(workdir, known.images, np.take(model.class_names, known.labels)).task == 4
    )


def test_an_unfinished_benchmark_run_is_not_extended(trained, tmp_path):
    workdir = shutil.copytree(trained("replay")[0], tmp_path / "run")
    aspil_jax.undo(workdir)
    with pytest.raises(aspil_jax.InputError, match="finished 2 of its 3 tasks"):
        aspil_jax.learn(workdir, *as_arrays(MONDAY))


@pytest.mark.slow
def test_a_config_divides_one_folder_into_odd_tasks(tmp_path, cli):
    classes = {str(digit): (digit, range(1 if digit == 3 else 30)) for digit in range(7)}
    config = tiny_config(
        method="replay",
        data__name="folders",
        data__dir=write_folder(tmp_path / "data", classes),
        data__image_size=8,
        data__task_sizes=(1, 4, 2),
    )
    results = aspil_jax.train(config, tmp_path / "run")
    assert results["memory_counts"][results["class_names"].index("3")] == 1
    assert results["scored_on"] == "validation"
    assert results["final_accuracy"] > 65
    write_folder(tmp_path / "data", {"added": (9, range(5))})
    status, _, errors = cli("eval", f"--workdir={tmp_path / 'run'}")
    assert (status, "not those that this run was trained on" in errors) == (2, True)


@pytest.mark.parametrize(
    "change", ["model.width=16", "method=icarl", "replay.head=l2", "data.image_size=16"]
)
def test_the_network_cannot_be_overridden(copy_of, cli, change):
    workdir = copy_of("replay")
    status, _, errors = cli("learn", f"--workdir={workdir}", "--data=x", f"--config.{change}")
    assert status == 2
    assert f"{change.partition('=')[0]}: " in errors


def test_a_training_override_is_stored_and_undo_takes_it_back(copy_of, cli):
    workdir = copy_of("replay", task=1)
    before = files_of(workdir)
    aspil_jax.learn(workdir, *as_arrays(TUESDAY), overrides={"memory.size": 20})
    assert Workdir(workdir).stored_config().memory.size == sum(results_of(workdir)["memory_counts"])
    assert cli("undo", f"--workdir={workdir}")[1].startswith("Undid task 2.")
    after = {path: data for path, data in files_of(workdir).items() if path in before}
    assert (after, aspil_jax.load(workdir).task) == (before, 1)


def test_undoing_the_first_task_leaves_a_workdir_that_starts_anew(taught, copy_of):
    workdir = copy_of("icarl", task=1)
    assert aspil_jax.undo(workdir) == 1
    for classes in (MONDAY, TUESDAY):
        aspil_jax.learn(workdir, *as_arrays(classes), config=CONFIG, overrides={"method": "replay"})
    assert_same_model(workdir, taught("replay"))


def test_a_pruned_workdir_goes_on_but_cannot_be_undone(taught, copy_of, cli):
    workdir = copy_of("replay")
    assert aspil_jax.prune(workdir, keep=2) == []
    assert cli("prune", f"--workdir={workdir}")[:2] == (0, "Deleted 1 old snapshot.\n")
    with pytest.raises(aspil_jax.InputError, match="task 1's snapshot was pruned"):
        aspil_jax.undo(workdir)
    assert_same_model(workdir, taught("replay"))
    assert aspil_jax.learn(workdir, *as_arrays({"x": (7, range(9))})).task == 3
