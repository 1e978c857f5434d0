import functools
import json
import resource
import shutil
import signal
import time

import chex
import jax
import numpy as np
import pytest
from tiny import FLAGS, MUON_FLAGS, MUON_RUN, python, random_images, tiny_config

import aspil_jax
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.learners import network as learner
from aspil_jax.storage.checkpoints import Checkpoints
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training import loop, parallel


def assert_same_run(workdir, other):
    one, two = (Workdir(path).snapshot() for path in (workdir, other))
    chex.assert_trees_all_equal(*((s.variables, s.regions, s.memory) for s in (one, two)))
    assert {**one.results, "seconds": 0} == {**two.results, "seconds": 0}


def copy_up_to_task(workdir, copy, task):
    shutil.copytree(workdir, copy)
    for later in Workdir(workdir).checkpoints.revisions()[task:]:
        shutil.rmtree(copy / "checkpoints" / "tasks" / str(later))
    return copy


def test_results_hold_what_the_interface_promises(trained):
    workdir, results = trained("aspil")
    assert json.loads((workdir / "results.json").read_text()) == results
    assert results["class_names"] == [
        str(n) for n in np.random.RandomState(1993).permutation(10)[:7]
    ]
    assert results["task_sizes"] == [2, 3, 2]
    assert [len(row) for row in results["accuracy_matrix"]] == [1, 2, 3]
    assert results["average_accuracy"] == pytest.approx(sum(results["accuracy"]) / 3)
    assert results["final_accuracy"] == results["accuracy"][-1]
    assert results["memory_counts"] == [8] + [7] * 6
    assert len(set(results["parameters"])) == 1
    assert [len(levels) for levels in results["closed_share"]] == [4, 4, 4]
    assert list(results["seconds"][1]) == ["isolate", "integrate", "evaluate"]
    assert results["environment"]["device_count"] == 1
    assert (workdir / "accuracy.png").read_bytes().startswith(b"\x89PNG")
    events = b"".join(path.read_bytes() for path in (workdir / "tensorboard").iterdir())
    assert b"integrate/margin" in events
    assert b"accuracy/overall" in events


@pytest.mark.parametrize("method", ["aspil", "icarl"])
@pytest.mark.parametrize("task", [1, 2, 3])
def test_a_loaded_snapshot_gives_the_logged_accuracy_on_every_image(trained, cli, method, task):
    workdir, results = trained(method)
    test = load_curriculum(tiny_config().data).test_images(task)
    model = aspil_jax.load(workdir, task)
    right = np.array(model.predict(test.images)) == np.array(model.class_names)[test.labels]
    assert 100 * right.mean() == pytest.approx(results["accuracy"][task - 1])

    status, output, _ = cli("eval", f"--workdir={workdir}", f"--task={task}", "--format=json")
    evaluation = json.loads(output)
    assert status == 0
    assert evaluation["images"] == len(test.labels)
    assert evaluation["accuracy"] == results["accuracy"][task - 1]
    assert evaluation["per_task"] == results["accuracy_matrix"][task - 1]
    assert list(evaluation["per_class"]) == model.class_names


def test_a_prediction_does_not_depend_on_the_rest_of_its_batch(trained):
    model, images = aspil_jax.load(trained("aspil")[0]), random_images(131)
    together = model.predict_proba(images)
    assert together.shape == (131, 7)
    np.testing.assert_allclose(together.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(images[-1:]), together[-1:], atol=1e-6)
    assert model.predict(images[:0]) == []
    with pytest.raises(aspil_jax.InputError, match="uint8 RGB arrays of shape"):
        model.predict(images / 255)


def test_a_killed_and_resumed_run_equals_an_unbroken_one(muon_run, tmp_path):
    unbroken = muon_run.path
    workdir = copy_up_to_task(unbroken, tmp_path / "run", 1)
    rolling = workdir / "checkpoints" / "rolling"
    flags = [*MUON_FLAGS, f"--workdir={workdir}", "--config.train.snapshot_seconds=0"]
    with python("-m", "aspil_jax.main", *flags) as process:
        while not any(int(p.name) >= 3 for p in rolling.glob("*") if p.name.isdecimal()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert Workdir(workdir).checkpoints.load_rolling(2).steps_done >= 3
    aspil_jax.train(tiny_config(**MUON_RUN), workdir)
    assert_same_run(workdir, unbroken)
    assert not rolling.exists()


# In the first task's fade; then before the ranking, in the fade, as the auxiliary branch goes,
# and on a stage's last step.
STOPS = [(1, 1, 8), (2, 1, 5), (2, 1, 30), (2, 1, 71), (2, 1, 88), (3, 0, 1)]


def test_stopping_anywhere_in_a_stage_changes_nothing(trained, tmp_path, monkeypatch):
    unbroken, _ = trained("aspil")
    stops, save = list(STOPS), Checkpoints.save_rolling

    def save_and_stop_on_cue(self, snapshot):
        if stops and stops[0] == (snapshot.task, snapshot.stage, snapshot.steps_done):
            save(self, snapshot)
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save_rolling", save_and_stop_on_cue)
    config = tiny_config(train__snapshot_seconds=0)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            aspil_jax.train(config, tmp_path)
        stops.pop(0)
    aspil_jax.train(config, tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_the_time_limit_saves_a_snapshot_and_each_call_goes_further(trained, cli, tmp_path):
    flags = [*FLAGS, "--config.method=finetune", f"--workdir={tmp_path}"]
    for steps in (1, 2):
        status, output, errors = cli(*flags, "--time_limit=0")
        assert (status, output) == (3, "")
        assert "time limit in task 1" in errors
        assert Workdir(tmp_path).checkpoints.load_rolling(1).steps_done == steps
    status, output, errors = cli(*flags)
    assert status == 0
    assert "task 3/3 train 100%" in errors
    assert ", loss " in errors
    assert "After task  2" in errors
    assert_same_run(tmp_path, trained("finetune")[0])


def test_nothing_compiles_again_for_a_later_task(trained, tmp_path, monkeypatch):
    """Task 3 differs from task 2 in its classes and its image count."""
    workdir = copy_up_to_task(trained("aspil")[0], tmp_path / "run", 1)
    # Isolation, and integration with and without the auxiliary branch.
    chex.clear_trace_counter()
    monkeypatch.setattr(loop, "train_steps", chex.assert_max_traces(loop.train_steps, n=3))
    monkeypatch.setattr(loop, "_compiled_steps", functools.cache(loop._compiled_steps.__wrapped__))
    compiled, learn_task = [], learner.learn_task

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            compiled[-1].append(details["fun_name"])

    def learn_and_listen(*arguments):
        compiled.append([])
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            return learn_task(*arguments)
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    monkeypatch.setattr(learner, "learn_task", learn_and_listen)
    aspil_jax.train(tiny_config(), workdir)
    second, third = compiled
    assert len(second) >= 3
    assert third == []


def test_a_streamed_run_equals_one_with_its_images_on_the_device(trained, tmp_path):
    aspil_jax.train(tiny_config(method="replay", data__stream=True), tmp_path)
    assert_same_run(tmp_path, trained("replay")[0])


def test_the_cache_spares_a_later_process_with_another_workdir_and_epoch_count(
    muon_run, tmp_path, monkeypatch
):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # the command must find it by itself
    flags = [*MUON_FLAGS, f"--workdir={tmp_path}", "--config.train.epochs=4", "--config.seed=1"]
    with python(
        "-m", "aspil_jax.main", *flags, JAX_DEBUG_LOG_MODULES="jax._src.compiler"
    ) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert "Persistent compilation cache hit" in errors
    assert "PERSISTENT COMPILATION CACHE MISS" not in errors


def test_a_finished_run_prints_its_result_and_repairs_its_files(trained, cli, tmp_path):
    workdir = copy_up_to_task(trained("finetune")[0], tmp_path / "moved", 3)
    results = trained("finetune")[1]
    (workdir / "results.json").unlink()
    status, output, errors = cli(*FLAGS, "--config.method=finetune", f"--workdir={workdir}")
    assert (status, errors) == (0, "")
    assert f"Average accuracy: {results['average_accuracy']:6.2f}" in output
    assert f"Last accuracy:    {results['final_accuracy']:6.2f}" in output
    assert f"Forgetting:       {results['forgetting']:6.2f}" in output
    assert json.loads((workdir / "results.json").read_text()) == results


def test_a_changed_config_is_refused_with_the_fields_that_differ(trained):
    workdir, results = trained("finetune")
    stored = (workdir / "config.json").read_text()
    with pytest.raises(aspil_jax.InputError) as refusal:
        aspil_jax.train(tiny_config(method="finetune", seed=5, finetune__rate=0.5), workdir)
    assert str(refusal.value).splitlines()[1:] == [
        "  seed: 0 in the workdir, 5 now",
        "  finetune.rate: 0.03 in the workdir, 0.5 now",
    ]
    assert (workdir / "config.json").read_text() == stored
    harmless = tiny_config(method="finetune", data__dir="moved", aspil__rate=9, memory__size=1)
    assert aspil_jax.train(harmless, workdir) == results


def test_a_non_finite_loss_names_the_stage_and_keeps_the_last_good_snapshot(
    trained, cli, tmp_path, monkeypatch
):
    workdir = copy_up_to_task(trained("finetune")[0], tmp_path / "run", 1)
    healthy = loop.StageRun.run

    def poisoned_after_two_steps(self, state):
        steps = healthy(self, state)
        yield next(steps)
        yield (second := next(steps))
        state = parallel.to_host(second.state)
        broken = jax.tree.map(lambda leaf: leaf * np.float32("nan"), state.main)
        yield from healthy(self, state._replace(main=broken))

    monkeypatch.setattr(loop.StageRun, "run", poisoned_after_two_steps)
    flags = [*FLAGS, "--config.method=finetune", f"--workdir={workdir}"]
    status, _, errors = cli(*flags, "--config.train.snapshot_seconds=0")
    assert status == 1
    assert "not finite in task 2, stage train, epoch 1" in errors
    assert Workdir(workdir).checkpoints.load_rolling(2).steps_done == 2
    assert aspil_jax.load(workdir).task == 1


@pytest.mark.slow
def test_a_rate_that_diverges_stops_the_run_before_anything_is_saved(tmp_path):
    with pytest.raises(aspil_jax.TrainingDivergedError, match="task 1, stage train, epoch 1"):
        aspil_jax.train(tiny_config(method="finetune", finetune__rate=1e30), tmp_path)
    assert Workdir(tmp_path).checkpoints.is_empty()


@pytest.mark.parametrize("name", ["config.json", "results.json", "accuracy.png"])
def test_another_programs_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"seed": 1}')
    with pytest.raises(aspil_jax.InputError, match="choose another --workdir"):
        aspil_jax.train(tiny_config(), tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, '{"seed": 1}')]


def test_results_whose_snapshots_were_deleted_are_not_trained_over(trained, tmp_path):
    workdir = copy_up_to_task(trained("finetune")[0], tmp_path / "run", 0)
    with pytest.raises(aspil_jax.InputError, match="no snapshot to go on from"):
        aspil_jax.train(tiny_config(method="finetune"), workdir)


def test_a_snapshot_that_cannot_be_written_gets_a_message_and_loses_nothing(trained, cli, tmp_path):
    workdir = copy_up_to_task(trained("finetune")[0], tmp_path / "run", 2)
    flags = [*FLAGS, "--config.method=finetune", f"--workdir={workdir}"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))  # as a full disk would
    try:
        status, _, errors = cli(*flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert "Cannot write the snapshot" in errors
    assert aspil_jax.load(workdir).task == 2
    assert cli(*flags)[0] == 0
    assert_same_run(workdir, trained("finetune")[0])


def test_each_task_renews_its_classes_rows_and_joint_renews_everything(
    trained, tmp_path, monkeypatch
):
    starts = {}

    def note_the_start(self, state):
        starts[method] = state.main.variables["params"]
        raise KeyboardInterrupt

    saved = {method: Workdir(trained(method)[0]).snapshot(1) for method in ("replay", "joint")}
    monkeypatch.setattr(loop.StageRun, "run", note_the_start)
    for method in saved:
        workdir = copy_up_to_task(trained(method)[0], tmp_path / method, 1)
        with pytest.raises(KeyboardInterrupt):
            aspil_jax.train(tiny_config(method=method), workdir)
    kept = {
        method: jax.tree.map(np.equal, starts[method], snapshot.variables["params"])
        for method, snapshot in saved.items()
    }
    assert jax.tree.all(jax.tree.map(np.all, kept["replay"]["backbone"]))
    assert kept["replay"]["head"]["kernel"].any(0).tolist() == [True] * 2 + [False] * 5
    assert not kept["joint"]["backbone"]["stem"]["conv"]["kernel"].any()


def test_a_second_writer_is_refused(tmp_path):
    with Workdir(tmp_path).writing(), pytest.raises(aspil_jax.InputError, match="Another process"):
        aspil_jax.train(tiny_config(), tmp_path)


def test_a_newer_or_damaged_snapshot_is_named_and_the_others_still_open(trained, tmp_path):
    workdir = copy_up_to_task(trained("finetune")[0], tmp_path / "run", 3)
    record = workdir / "checkpoints/tasks/3/record/metadata"
    content = json.loads(record.read_text())
    assert content["format_version"] == 4
    record.write_text(json.dumps({**content, "format_version": 5}))
    shutil.rmtree(workdir / "checkpoints/tasks/2/arrays")
    with pytest.raises(aspil_jax.InputError, match="has format 5"):
        aspil_jax.load(workdir)
    with pytest.raises(aspil_jax.InputError, match=r"Cannot read the snapshot .*tasks/2 "):
        aspil_jax.load(workdir, task=2)
    with pytest.raises(aspil_jax.InputError, match="no snapshot of task 0; it has 1, 2, 3"):
        aspil_jax.load(workdir, task=0)
    assert aspil_jax.load(workdir, task=1).task == 1
