"""Runs PyCIL's DER and MEMO beside ours and kept_regions, and compares accuracy and CPU time.

Each job is a fresh process on one core, and counts its start-up and compilation. As many run at
once as there are cores. --config.NAME=VALUE changes the protocol, as in --config.data.dir=DIR.
"""

import argparse
import json
import os
import queue
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import aspil_jax
from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.data.tasks import load_curriculum
from benchmarks.runner import JobError, config_overrides
from benchmarks.table import markdown_rows

_PROTOCOL = {
    "data.task_sizes": "10,10,10",
    "data.train_per_class": "200",
    "memory.size": "300",
    "train.epochs": "10",
    "train.batch_size": "64",
}
_AS_IN_PYCIL = {"model.backbone": "resnet32", "model.width": "16", "model.stem": "plain"}
_SGD, _KEPT = "cifar100_cpu_sgd.py", "cifar100_kept.py"
_SMALL_REGION = {"model.width": "16"}
_REFERENCE = "pycil_der"

Row = dict[str, Any]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pycil", description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone of LAMDA-CL/PyCIL")
    parser.add_argument("--python", default=sys.executable, help="one with torch and torchvision")
    parser.add_argument("--workdir", type=Path, default="runs/pycil", metavar="DIR")
    flags, rest = parser.parse_known_args(argv)
    if not (flags.checkout / "models" / "der.py").is_file():
        parser.error(f"{flags.checkout} is not a clone of PyCIL")
    protocol, workdir = _PROTOCOL | config_overrides(parser, rest), flags.workdir.resolve()
    try:
        files = _protocol_files(protocol, workdir)
    except aspil_jax.InputError as error:
        parser.error(str(error))
    driver = [flags.python, Path(__file__).parent / "rivals" / "pycil_driver.py"]
    theirs = [*driver, flags.checkout.resolve()]
    jobs = {
        _REFERENCE: [*theirs, "der", *files],
        "der": _ours(_SGD, "der", _AS_IN_PYCIL | protocol),
        "pycil_memo": [*theirs, "memo", *files],
        "memo": _ours(_SGD, "memo", _AS_IN_PYCIL | protocol),
        "kept_regions": _ours(_KEPT, "kept_regions", _SMALL_REGION | protocol),
    }
    try:
        rows = measured(jobs, Path(tempfile.mkdtemp(prefix="jobs-", dir=workdir)))
    except JobError as error:
        parser.exit(1, f"error: {error}\n")
    (workdir / "pycil.json").write_text(json.dumps({"protocol": protocol, "rows": rows}, indent=1))
    print(table(rows))


def _protocol_files(protocol: dict[str, str], workdir: Path) -> list[Path]:
    """Writes the settings and the images for PyCIL, with the classes in our learning order."""
    config = resolve(with_overrides(aspil_jax.load_config(_SGD), protocol))
    curriculum, train = load_curriculum(config.data), config.train
    settings = {name: train[name] for name in ("epochs", "batch_size", "weight_decay")} | {
        "rate": config.der.rate,
        "seed": config.seed,
        "task_sizes": config.data.task_sizes,
        "memory_size": config.memory.size,
    }
    workdir.mkdir(parents=True, exist_ok=True)
    files = [workdir / "protocol.json", workdir / "images.npz"]
    files[0].write_text(json.dumps(settings))
    np.savez(
        files[1],
        train_data=curriculum.train.images,
        train_targets=curriculum.train.labels,
        test_data=curriculum.test.images,
        test_targets=curriculum.test.labels,
    )
    return files


def _ours(config: str, method: str, overrides: dict[str, str]) -> list[Any]:
    fields = [f"--config.{name}={value}" for name, value in overrides.items()]
    command = [sys.executable, "-m", "aspil_jax.main", f"--config={config}"]
    return [*command, f"--config.method={method}", *fields]


def measured(jobs: dict[str, list[Any]], workdir: Path) -> dict[str, Row]:
    """Returns the accuracies and parameters that each command saves, and its CPU seconds."""
    cores: queue.Queue[int] = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def measure(name: str) -> Row:
        core, log = cores.get(), workdir / f"{name}.log"
        os.sched_setaffinity(0, {core})  # of this thread, whose child inherits it
        environment = os.environ | {
            "JAX_PLATFORMS": "cpu",
            "JAX_COMPILATION_CACHE_DIR": str(workdir / "compiled" / name),
            "OMP_NUM_THREADS": "1",
        }
        with log.open("w") as output:
            command = [*jobs[name], f"--workdir={workdir / name}"]
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            _, process.returncode, usage = os.wait4(process.pid, 0)
        cores.put(core)
        if process.returncode:
            raise JobError(f"{name} failed, and {log} says why.")
        results = json.loads((workdir / name / "results.json").read_bytes())
        return {
            "accuracy": results["accuracy"],
            "parameters": results["parameters"][-1],
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
        }

    with ThreadPoolExecutor(cores.qsize()) as pool:
        return dict(zip(jobs, pool.map(measure, jobs), strict=True))


def table(rows: dict[str, Row]) -> str:
    lines = [["Run", "Average", "Last", "Parameters", "CPU seconds", "Ratio"]]
    for name, row in rows.items():
        accuracy, seconds = row["accuracy"], row["cpu_seconds"]
        ratio = seconds / rows[_REFERENCE]["cpu_seconds"]
        figures = f"{np.mean(accuracy):.2f} {accuracy[-1]:.2f} {row['parameters']:,} {seconds:.0f}"
        lines.append([name, *figures.split(), f"{ratio:.2f}"])
    return markdown_rows(lines)


if __name__ == "__main__":
    main()
