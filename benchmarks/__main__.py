"""Times aspil_jax beside stock JAX and two PyTorch loops, on one device, on Linux.

Writes benchmark.json and benchmark.md into the workdir. The same command again resumes.
--config.NAME=VALUE goes to every job, as in --config.data.dir=DIR.
"""

import argparse
import itertools
import json
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import table
from benchmarks.jobs import GROUPS, Job, all_jobs
from benchmarks.runner import JobError, Runner, config_overrides


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 a job failed, 2 bad input, 3 out of time."""
    parser = _parser()
    flags, rest = parser.parse_known_args(argv)
    deadline, overrides = time.monotonic() + flags.time_limit, config_overrides(parser, rest)
    if flags.repeats < 1:
        parser.error("--repeats must be 1 or more")

    workdir = flags.workdir.expanduser()
    runner, file = Runner(workdir, overrides), workdir / "benchmark.json"
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        machine = runner.machine(all_jobs(on_cpu=True)[0])
    except (JobError, OSError) as error:
        parser.error(str(error))
    conditions = {"machine": machine, "overrides": overrides | {"data.dir": None}}
    record = json.loads(file.read_text()) if file.exists() else {**conditions, "rounds": {}}
    if any(record.get(name) != value for name, value in conditions.items()):
        parser.error(f"{file} is from another machine or config; move it away to start anew")

    jobs = all_jobs(machine["device"] == "cpu", machine["fastest products"] == "bfloat16")
    jobs = [job for job in jobs if job.group in flags.only]
    if machine["torch"] == "absent":
        print("Leaving PyTorch out: pip install -e '.[benchmark]' adds it.", file=sys.stderr)
        jobs = [job for job in jobs if not job.rival.startswith("torch")]
    status = _measure(jobs, flags.repeats, runner, record, file, deadline)
    print(table.markdown(record), end="")
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--workdir", type=Path, default="runs/benchmark", metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="which tables")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--time_limit",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="after this long, start no further job and exit with status 3",
    )
    return parser


def _measure(
    jobs: list[Job], repeats: int, runner: Runner, record: Any, file: Path, deadline: float
) -> int:
    """Round 0 fills each job's cache. Within a round, a group's jobs take turns."""
    failed: list[Job] = []
    for group, members in itertools.groupby(jobs, lambda job: job.group):
        for number, job in itertools.product(range(repeats + 1), members):
            rounds = record["rounds"].setdefault(group, {}).setdefault(job.name, [])
            if len(rounds) > number or job in failed:
                continue
            if time.monotonic() >= deadline:
                print("Stopped at the time limit. The same command resumes.", file=sys.stderr)
                return 3
            print(f"{group}, round {number} of {repeats}: {job.name}", file=sys.stderr)
            try:
                rounds.append(runner.measure(job, cold=number == 0))
            except JobError as error:
                print(f"error: that job failed, and the others go on.\n{error}", file=sys.stderr)
                failed.append(job)
            draft = file.with_suffix(".draft")
            draft.write_text(json.dumps(record, indent=1) + "\n")
            draft.replace(file)
            file.with_suffix(".md").write_text(table.markdown(record))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
