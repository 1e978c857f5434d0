import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from fake_cifar import write_binary
from tiny import ROOT, output_of, python

from aspil_jax.sweeps.catalogue import all_sweeps


@pytest.mark.slow
def test_reproduce_works_in_slices_without_tfds(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules['tensorflow_datasets'] = None\n"
    )
    shrunk = {
        "data.dir": write_binary(tmp_path / "my data"),
        "data.task_sizes": "(2, 2)",
        "model.backbone": "resnet10",
        "model.width": 8,
        "train.batch_size": 4,
        "train.epochs": 2,
    }

    def reproduce(*arguments):
        command = ["bash", ROOT / "launch/reproduce.sh", "cifar100:finetune", *arguments]
        command += [f"--config.{name}={value}" for name, value in shrunk.items()]
        environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert reproduce("--time_limit=soon").returncode == 2
    assert reproduce("--config.method=icarl").returncode == 2
    sliced = reproduce("--time_limit=1")
    assert sliced.returncode == 3, sliced.stderr
    assert list(tmp_path.glob("runs/reproduce/cifar100-finetune/checkpoints/rolling/1"))
    finished = reproduce("--out=small files")
    assert finished.returncode == 0, finished.stderr
    files = {f.name: json.loads(f.read_text()) for f in (tmp_path / "small files").iterdir()}
    assert len(files) == 2
    assert files["cifar100-finetune.cpu-x1.json"]["task_sizes"] == [2, 2]
    assert files["cifar100-finetune.cpu-x1.config.json"]["model"]["width"] == 8


# Stands in for Python on a machine with two GPUs, and notes each run that it is asked for.
FAKE_PYTHON = """
import json, os, pathlib, sys, time
if sys.argv[1] != "-m":
    sys.exit(print(2) if "jax" in sys.argv[2] and sys.argv[1] == "-c" else
             os.execv(sys.executable, [sys.executable, *sys.argv[1:]]))
flags = dict(word.split("=", 1) for word in sys.argv[3:] if "=" in word)
with open("calls", "a") as calls:
    gpu = os.getenv("CUDA_VISIBLE_DEVICES")
    call = {"module": sys.argv[2], "gpu": gpu, "words": sys.argv[3:5], **flags}
    print(json.dumps(call), file=calls)
if "--config.seed" in flags and not os.getenv("SLURM_JOB_ID"):
    while len(open("calls").readlines()) < 2:  # until the other GPU is busy too
        time.sleep(0.01)
    results = dict.fromkeys(["average_accuracy", "final_accuracy"], int(flags["--config.seed"]))
    pathlib.Path(flags["--workdir"]).mkdir()
    pathlib.Path(flags["--workdir"], "results.json").write_text(
        json.dumps({**results, "forgetting": None}))
program = "sweep" if sys.argv[3] == "sweep" else sys.argv[2][:5]
sys.exit(int(os.getenv(f"STATUS_OF_{program}", 0)))
"""
SCONTROL = """#!/bin/sh
if [ "$1" = show ]; then echo "$3" | tr , '\\n'; else echo "scontrol $*"; fi
"""
SRUN = """#!/bin/sh
echo "srun $2"; shift 2
for i in $(seq 0 $((SLURM_NTASKS - 1))); do SLURM_PROCID=$i "$@" || exit; done
"""
JOB = {
    "SLURM_JOB_NODELIST": "node-a",
    "SLURM_NTASKS": "1",
    "SLURM_JOB_ID": "123456",
    "SLURM_CPUS_PER_TASK": "6",
}


def launch(folder, script, *arguments, **environment):
    """Runs a script with fake Python and Slurm, and returns its result and the runs it began."""
    programs = {
        "python": f"#!{sys.executable}{FAKE_PYTHON}",
        "scontrol": SCONTROL,
        "srun": SRUN,
    }
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    shutil.copytree(ROOT / "launch", folder / "launch", dirs_exist_ok=True)
    (folder / "calls").write_text("")
    fakes = {"PYTHON": str(folder / "python"), "PATH": f"{folder}:{os.environ['PATH']}"}
    result = subprocess.run(
        ["bash", f"launch/{script}", *arguments],
        cwd=folder,
        env=os.environ | fakes | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return result, [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@pytest.mark.parametrize("status", [1, 2])
def test_reproduce_runs_the_benchmark_first_and_trains_even_if_it_fails(tmp_path, status):
    result, calls = launch(tmp_path, "reproduce.sh", STATUS_OF_bench=str(status))
    assert result.returncode == status
    assert [call.get("--config.method", call["module"]) for call in calls[:2]] == [
        "benchmarks",
        "aspil",
    ]


def test_reproduce_has_every_sweep_and_excuses_only_those_that_may_lack_data(tmp_path):
    result, calls = launch(tmp_path, "reproduce.sh", "--seeds=1,2", STATUS_OF_sweep="2")
    assert result.returncode == 2
    left_out = set(re.findall(r"Left out sweep:(\w+)", result.stderr))
    of_tables = {"table1_mini", "table3_mini", "table7_mini", "table2"}
    assert left_out == of_tables | {"figure11", "figure14", "figure16c"}
    sweeps = {call["words"][1]: call["--seeds"] for call in calls if call["words"][0] == "sweep"}
    assert sweeps == dict.fromkeys(all_sweeps(), "1,2")
    assert launch(tmp_path, "reproduce.sh", "sweep:table2", STATUS_OF_sweep="2")[0].returncode == 2


def test_reproduce_keeps_the_results_of_a_sweep_that_is_cut_short(tmp_path):
    for method, done in (("er", [5, 5]), ("wa", [5])):
        folder = tmp_path / f"my runs/sweeps/full/cifar100/{method}/seed-0"
        folder.mkdir(parents=True)
        environment = {"devices": ["NVIDIA H100"], "device_count": 1}
        results = {"task_sizes": done, "environment": environment}
        (folder / "results.json").write_text(json.dumps(results))
        (folder / "config.json").write_text(json.dumps({"data": {"task_sizes": [5, 5]}}))
    arguments = "sweep:table1", "sweep:table8", "--workdir=my runs"
    result, calls = launch(tmp_path, "reproduce.sh", *arguments, STATUS_OF_sweep="3")
    assert (result.returncode, len(calls)) == (3, 1)
    assert {file.name for file in (tmp_path / "my runs/results").iterdir()} == {
        f"full-cifar100-{method}-seed-0.NVIDIA-H100-x1{kind}.json"
        for method, kind in (("er", ""), ("er", ".config"), ("wa", ".partial"), ("wa", ".config"))
    }


def test_seeds_share_out_the_gpus_and_are_summed_up(tmp_path):
    arguments = ["--workdir=~/my $runs", "--config=a b.py", "1", "2", "6"]
    result, calls = launch(
        tmp_path, "seeds.sh", *arguments, CUDA_VISIBLE_DEVICES="5,7", HOME=str(tmp_path)
    )
    assert result.returncode == 0, result.stderr
    assert {call["gpu"] for call in calls} == {"5", "7"}
    assert {call["--config"] for call in calls} == {"a b.py"}
    assert sorted(call["--workdir"] for call in calls) == [
        f"{tmp_path}/my $runs/seed-{n}" for n in "126"
    ]
    assert "average_accuracy: 3.00 +- 2.65 over 3" in result.stdout
    assert launch(tmp_path, "seeds.sh", "3", "4", STATUS_OF_aspil="3")[0].returncode == 3
    for wrong in (["1", "1"], ["one"], []):
        assert launch(tmp_path, "seeds.sh", *wrong)[0].returncode == 2


def test_slurm_starts_one_numbered_process_on_each_node(tmp_path):
    job = JOB | {"SLURM_JOB_NODELIST": "node-a,node-b", "SLURM_NTASKS": "2"}
    result, calls = launch(tmp_path, "slurm.sbatch", "--workdir=a $b", **job)
    assert result.returncode == 0, result.stderr
    named = ["--coordinator", "--processes", "--process_id", "--workdir"]
    assert [[call[name] for name in named] for call in calls] == [
        ["node-a:23456", "2", index, "a $b"] for index in "01"
    ]


@pytest.mark.parametrize("status", [0, 1, 3])
def test_slurm_passes_on_its_cpus_and_requeues_only_a_job_that_ran_out_of_time(tmp_path, status):
    result, (call,) = launch(tmp_path, "slurm.sbatch", STATUS_OF_aspil=str(status), **JOB)
    assert (result.returncode, "--coordinator" in call) == (status, False)
    requeued = ["scontrol requeue 123456"] * (status == 3)
    assert result.stdout.splitlines() == ["srun --cpus-per-task=6", *requeued]


@pytest.mark.parametrize("workdir", [["--workdir=a:b c"], ["--workdir", "a:b c"]])
def test_each_job_of_a_slurm_array_trains_its_own_seed(tmp_path, workdir):
    array = {"SLURM_ARRAY_JOB_ID": "77", "SLURM_ARRAY_TASK_ID": "2", "STATUS_OF_aspil": "3"}
    result, (call,) = launch(tmp_path, "slurm.sbatch", *workdir, "--config=c.py", **JOB | array)
    assert (call["--config.seed"], call["--workdir"]) == ("2", "a:b c/seed-2")
    assert "scontrol requeue 77_2" in result.stdout


def test_multi_gpu_refuses_to_train_on_a_cpu(tmp_path):
    result, _ = launch(tmp_path, "multi_gpu.sh", "--config=none.py", PYTHON=sys.executable)
    assert result.returncode == 2
    assert "JAX sees no GPU" in result.stderr


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_finds_its_configs(tmp_path, monkeypatch):
    source = tmp_path / "source"
    for folder in ("aspil_jax", "configs"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    monkeypatch.chdir(source)
    output_of(python("-c", "from setuptools import build_meta; build_meta.build_wheel('..')"))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        modules = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("aspil_jax/**/*.py")}
        assert modules <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")

    monkeypatch.chdir(tmp_path)
    program = "import aspil_jax as a; print(a.__file__, a.load_config('quickstart.py').data.name)"
    output = output_of(python("-c", program, PYTHONPATH=str(tmp_path / "site")))
    assert output.split() == [str(tmp_path / "site/aspil_jax/__init__.py"), "digits"]
