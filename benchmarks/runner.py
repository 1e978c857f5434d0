"""Runs one job in a fresh process, and adds what only its parent can measure."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.jobs import Job
from benchmarks.workers.request import Request, Rows

_ROOT = Path(__file__).parents[1]


class JobError(Exception):
    """Holds the end of the job's output."""


def config_overrides(parser: argparse.ArgumentParser, arguments: list[str]) -> dict[str, str]:
    """Returns the fields that --config.NAME=VALUE arguments set, and exits on any other."""
    overrides = {}
    for argument in arguments:
        field = re.fullmatch(r"--config\.([^=]+)=(.*)", argument)
        if not field:
            parser.error(f"unknown argument {argument}")
        overrides[field[1]] = field[2]
    if "method" in overrides:
        parser.error("each job names its own method")
    return overrides


class Runner:
    def __init__(self, workdir: Path, overrides: dict[str, str]) -> None:
        """`overrides` go to every job, over its own."""
        self._workdir, self._overrides = workdir.resolve(), overrides
        self._prepared: list[Job] = []

    def machine(self, job: Job) -> dict[str, str]:
        return self._call("prepare.machine", job)[0]

    def measure(self, job: Job, cold: bool) -> Rows:
        if job.rival and job not in self._prepared:
            self._call("prepare.rival_files", job)
            self._prepared.append(job)
        rows, seconds, host_gb = self._call(job.worker, job, cold)
        if job.worker.endswith(".run"):
            (figures,) = rows.values()
            figures["cold_seconds" if cold else "seconds"] = seconds
            if "in_steps_seconds" in figures:
                figures["outside_percent"] = 100 - 100 * figures.pop("in_steps_seconds") / seconds
        if cold:
            return {name: {"cold_seconds": row["cold_seconds"]} for name, row in rows.items()}
        if "" in rows:
            rows[""]["host_gb"] = host_gb
        return rows

    def _call(self, worker: str, job: Job, cold: bool = False) -> tuple[Any, float, float]:
        """The worker's answer, and its process's wall seconds and peak gigabytes."""
        overrides, workdir = job.overrides | self._overrides, self._workdir
        request = dataclasses.asdict(Request(job.config, overrides, job.rival, cold, str(workdir)))
        answer, log = workdir / "answer.json", workdir / "job.log"
        cache = workdir / "cache" / job.group / job.name
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        environment = {
            **os.environ,
            "CUDA_VISIBLE_DEVICES": os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
            "JAX_NUM_CPU_DEVICES": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_ROOT), os.getenv("PYTHONPATH")])),
            "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
            **job.environment,
        }
        command = [
            sys.executable,
            "-m",
            "benchmarks.workers",
            worker,
            json.dumps(request),
            str(answer),
        ]
        started = time.perf_counter()
        with log.open("w") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise JobError("\n".join(log.read_text().splitlines()[-15:]))
        return json.loads(answer.read_text()), seconds, usage.ru_maxrss * 1024 / 1e9
