import json
import signal
import socket

import chex
import pytest
from tiny import FLAGS, MUON_FLAGS, PLUGIN, python, tiny_config

import aspil_jax
from aspil_jax.storage.workdir import Workdir

# Few and gentle steps, because training magnifies rounding.
SHORT = {"method": "icarl", "icarl.rate": 0.003, "train.epochs": 1, "model.backbone": "two_layers"}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def two_processes(*flags_of_each):
    """Each one's status, output and error output."""
    address = free_address()
    shared = [*FLAGS, PLUGIN, *(f"--config.{name}={value}" for name, value in SHORT.items())]
    shared += [f"--coordinator={address}", "--processes=2"]
    started = [
        python(
            *("-m", "aspil_jax.main", *shared, f"--process_id={index}", *flags),
            JAX_COORDINATOR_BIND_ADDRESS=address,
        )
        for index, flags in enumerate(flags_of_each)
    ]
    try:
        outputs = [process.communicate(timeout=300) for process in started]
    finally:
        for process in started:
            process.kill()
    return [(process.returncode, *output) for process, output in zip(started, outputs, strict=True)]


@pytest.mark.slow
def test_two_processes_stop_resume_and_end_as_one_does_with_one_writer(tmp_path):
    first, second = [f"--workdir={tmp_path / 'first'}"], [f"--workdir={tmp_path / 'second'}"]
    stopped = two_processes([*first, "--time_limit=0"], second)
    assert [status for status, _, _ in stopped] == [3, 3], stopped
    finished = two_processes(first, [*second, "--config.data.stream=true"])
    assert [status for status, _, _ in finished] == [0, 0], finished
    assert ["Average accuracy" in output for _, output, _ in finished] == [True, False]
    assert not (tmp_path / "second").exists()
    environment = json.loads((tmp_path / "first/results.json").read_text())["environment"]
    assert (environment["process_count"], environment["device_count"]) == (2, 2)

    aspil_jax.train(tiny_config(**SHORT), tmp_path / "alone")
    two, one = (Workdir(tmp_path / name).snapshot() for name in ("first", "alone"))
    chex.assert_trees_all_close(two.variables, one.variables, atol=2e-3)
    chex.assert_trees_all_equal(two.memory, one.memory)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("seed=3", "seed: 0 in process 0, 3 in process 1"),
        ("train.steps_per_dispatch=4", "differs from process 0 in train.steps_per_dispatch."),
    ],
)
@pytest.mark.slow
def test_a_config_that_differs_in_one_process_stops_both(tmp_path, field, message):
    workdir = f"--workdir={tmp_path}"
    for status, _, errors in two_processes([workdir], [workdir, f"--config.{field}"]):
        assert status == 2
        assert message in errors


@pytest.mark.slow
def test_sigterm_ends_a_process_that_has_joined():
    program = (
        "import signal, sys, aspil_jax.cli.train as command, aspil_jax.main;"
        "command.run_experiment = lambda *_, **__: signal.raise_signal(signal.SIGTERM);"
        "aspil_jax.main.main(sys.argv[1:])"
    )
    address = free_address()
    flags = [*FLAGS, f"--coordinator={address}", "--processes=1", "--process_id=0"]
    with python("-c", program, *flags, JAX_COORDINATOR_BIND_ADDRESS=address) as process:
        process.communicate()
    assert process.returncode == -signal.SIGTERM


@pytest.mark.slow
def test_sigterm_in_training_saves_a_snapshot_of_that_step(tmp_path):
    program = (
        "import signal, sys, aspil_jax.main, aspil_jax.learners.progress as shown;"
        "shown.Progress.epoch = lambda *_: signal.raise_signal(signal.SIGTERM);"
        "sys.exit(aspil_jax.main.main())"
    )
    flags = [*MUON_FLAGS, "--config.aspil.split_share=0.5"]  # a first stage of several epochs
    with python("-c", program, *flags, f"--workdir={tmp_path}") as process:
        errors = process.communicate()[1]
    assert (process.returncode, "Stopped on SIGTERM in task 1" in errors) == (3, True)
    assert Workdir(tmp_path).checkpoints.load_rolling(1).steps_done == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--processes=2", "together"),
        ("--coordinator=127.0.0.1 --processes=2 --process_id=0", "HOST:PORT"),
        ("--coordinator=127.0.0.1:99999 --processes=2 --process_id=0", "HOST:PORT"),
        ("--coordinator=127.0.0.1:9 --processes=2 --process_id=2", "less than --processes"),
    ],
)
def test_wrong_cluster_flags_are_refused_before_any_waiting(cli, flags, message):
    status, _, errors = cli(*FLAGS, *flags.split())
    assert status == 2
    assert message in errors
