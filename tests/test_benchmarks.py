import dataclasses

import jax
import numpy as np
import pytest
from fake_cifar import write_binary
from tiny import output_of, python, tiny_config

import aspil_jax
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import variable_declarations
from aspil_jax.training import schedules
from aspil_jax.training.terms import Classes, Forward, SigmoidCrossEntropy, SigmoidDistillation
from benchmarks import table
from benchmarks.__main__ import main
from benchmarks.rivals import protocol, stock_jax
from benchmarks.runner import JobError, Runner
from benchmarks.workers import ours, prepare, rival, timing
from benchmarks.workers.request import Request

SETTINGS = protocol.Settings([2] * 4, 8, 1, [2, 3, 2], 10, 4, 16, 0.1, 0.9, 5e-4)
RANDOM = np.random.default_rng(0)
LOGITS, TAUGHT = RANDOM.normal(size=(2, 6, 7)).astype(np.float32)
LABELS = np.array([0, 1, 2, 3, 4, 4])


BOTH_DEPTHS = pytest.mark.parametrize(
    ("backbone", "depths"), [("resnet18", [2] * 4), ("resnet32", [5] * 3)]
)


def our_size_and_loss(backbone):
    layout = variable_declarations(Network(Architecture(backbone, 8, "plain", "linear", 7)))[
        "params"
    ]
    forward = Forward(LOGITS, None, LABELS, Classes(2, 5, None, None), None, None, TAUGHT)
    loss = float(SigmoidCrossEntropy()(forward) + SigmoidDistillation()(forward))
    return sum(np.prod(leaf.shape) for leaf in jax.tree.leaves(layout)), pytest.approx(loss, 1e-5)


@BOTH_DEPTHS
def test_stock_jax_has_our_network_loss_and_schedule(backbone, depths):
    network = stock_jax.ResNet(dataclasses.replace(SETTINGS, depths=depths))
    images = np.zeros((1, 32, 32, 3))
    params = jax.eval_shape(lambda: network.init(jax.random.key(0), images, False))["params"]
    loss = float(stock_jax.icarl_loss(LOGITS, LABELS, TAUGHT, 2, 5))
    assert (sum(leaf.size for leaf in jax.tree.leaves(params)), loss) == our_size_and_loss(backbone)
    ours = [0.1 * float(schedules.rate_factor(step, 28)) for step in range(28)]
    assert SETTINGS.rates(images=100).ravel() == pytest.approx(ours)


@BOTH_DEPTHS
def test_pytorch_has_our_network_and_loss(backbone, depths):
    torch = pytest.importorskip("torch")
    from benchmarks.rivals import torch_network

    network = torch_network.ResNet(dataclasses.replace(SETTINGS, depths=depths))
    size = sum(array.numel() for array in network.parameters())
    loss = torch_network.icarl_loss(*map(torch.from_numpy, (LOGITS, LABELS, TAUGHT)), 2, 5)
    assert (size, loss.item()) == our_size_and_loss(backbone)


def test_the_rivals_protocol_scores_by_the_nearest_mean_of_its_exemplars():
    class Identity(stock_jax.Learner):
        def __init__(self):
            self.settings, self.trained_on = dataclasses.replace(SETTINGS, task_sizes=[2, 1]), []

        def train(self, images, labels, old, seen):
            yield self.trained_on.append(np.bincount(labels).tolist())

        def features(self, images):
            return images

    labels = np.repeat(np.arange(3), 8)
    data = {"train_images": np.eye(3)[labels], "train_labels": labels}
    data |= {"test_images": np.eye(3)[[0, 1, 2, 0]], "test_labels": np.array([0, 1, 2, 2])}
    assert protocol.run_tasks(learner := Identity(), data) == [100, 75]
    assert learner.trained_on == [[8, 8], [5, 5, 8]]


def test_the_table_gives_medians_ranges_and_ratios_to_its_first_row():
    def rounds(*times):
        return [{"": {"cold_seconds": 9}}, *({"": {"step_ms": time}} for time in times)]

    jobs = {"ours": rounds(10, 90, 20), "other": rounds(50, 40, 60), "unfinished": rounds()}
    assert table.markdown({"machine": {}, "rounds": {"steps": jobs}}).splitlines()[-3:] == [
        "| ours | 20.0 (10.0 to 90.0) | 1.00 | 9.0 |",
        "| other | 50.0 (40.0 to 60.0) | 2.50 | 9.0 |",
        "| unfinished | not measured |  | 9.0 |",
    ]


def test_jobs_take_turns_and_only_a_failed_one_runs_again(tmp_path, monkeypatch):
    calls, machine = [], {"device": "cpu", "torch": "absent", "fastest products": "float32"}

    def measure(self, job, cold):
        calls.append((job.name, cold))
        if len(calls) == 4:
            raise JobError("out of memory")
        return {"": {"step_ms": 1.0}}

    monkeypatch.setattr(Runner, "machine", lambda self, job: machine)
    monkeypatch.setattr(Runner, "measure", measure)
    flags = [f"--workdir={tmp_path}", "--config.data.dir=private", "--repeats=2", "--only", "steps"]
    assert [main([*flags, "--time_limit=0"]), main(flags), main(flags)] == [3, 1, 0]
    cold, warm = ([("ours", cold), ("stock JAX", cold)] for cold in (True, False))
    assert calls == [*cold, *warm, warm[0], warm[1], warm[1]]
    assert "private" not in (tmp_path / "benchmark.json").read_text()
    with pytest.raises(SystemExit):
        main([*flags, "--config.model.width=8"])


@pytest.fixture
def toy(tmp_path):
    return {
        "method": "icarl",
        "data.dir": str(write_binary(tmp_path / "data")),
        "data.task_sizes": "(2, 2)",
        "model.backbone": "resnet10",
        "model.width": "8",
        "train.batch_size": "4",
        "train.epochs": "2",
    }


@pytest.mark.slow
def test_our_worker_and_a_rivals_time_real_steps(tmp_path, toy, monkeypatch):
    monkeypatch.setattr(timing, "_TIMED_SECONDS", 0)
    request = Request("cifar100.py", toy, "stock_jax", cold=False, workdir=str(tmp_path))
    prepare.rival_files(request)
    own, stock = (worker.step(request)[""] for worker in (ours, rival))
    assert set(own) - {"kernels"} == set(stock) == {"step_ms", "first_step_seconds"}
    assert own["kernels"] > 50


@pytest.mark.parametrize("flag", ["--config.method=replay", "--repeats=0", f"--workdir={__file__}"])
def test_wrong_flags_are_refused(flag):
    with pytest.raises(SystemExit, match="2"):
        main([flag])


@pytest.mark.slow
def test_a_job_that_fails_in_its_own_process_gives_the_cause(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([f"--workdir={tmp_path}", "--config.model.widht=8"])
    assert "model.widht" in capsys.readouterr().err


@pytest.mark.slow
def test_the_head_ceiling_reads_a_run_in_a_fresh_process(tmp_path):
    results = aspil_jax.train(tiny_config(method="kept_regions"), tmp_path)
    printed = output_of(python("-m", "benchmarks.head_ceiling", tmp_path))
    own, whole, _ = (float(line.split()[-1]) for line in printed.splitlines())
    assert own == pytest.approx(results["final_accuracy"], abs=0.01)
    assert whole > 2 * 100 / len(results["class_names"])
