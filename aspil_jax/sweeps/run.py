"""Trains a sweep's runs, and sets their figures beside the paper's."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from aspil_jax.config.fields import affects_some_method
from aspil_jax.config.values import differences, flatten, resolve, with_overrides
from aspil_jax.errors import InputError, TimeLimitError, TrainingDivergedError
from aspil_jax.experiment.run import run_experiment
from aspil_jax.learners.unread_settings import require_changes_read, require_file_read
from aspil_jax.methods import declare_method
from aspil_jax.report.measures import measured
from aspil_jax.report.runs import Group, Run
from aspil_jax.report.summaries import count_title
from aspil_jax.report.tables import Cell, Spread, Table
from aspil_jax.storage.workdir import RESULTS_FILE, Workdir
from aspil_jax.sweeps.catalogue import Row, Sweep
from aspil_jax.sweeps.repeats import Repeats
from aspil_jax.system.interrupts import sigterm
from aspil_jax.system.terminal import note, plural


class Job(NamedTuple):
    row: str
    config: ConfigDict
    workdir: Path

    def __str__(self) -> str:
        return f"{self.row} with seed {self.config.seed} and order {self.config.data.order_seed}"

    def finished_run(self) -> Run | None:
        if not (self.workdir / RESULTS_FILE).exists():
            return None
        run = Run.read(self.workdir)
        return run if len(run.results["task_sizes"]) == len(self.config.data.task_sizes) else None


def plan_jobs(
    sweep: Sweep,
    size: str,
    repeats: Repeats,
    overrides: Mapping[str, str],
    root: Path,
    only: Collection[str] = (),
) -> list[Job]:
    """Returns the jobs of all rows or `only` some, after checking that each can run in its workdir.

    They are ordered repeat by repeat, so that a sweep cut short has a figure for as many rows as
    it can.
    """
    varied = {"method", *repeats.varied_fields, *sweep.varied_fields}
    if len({row.protocol.name for row in sweep.rows}) > 1:
        varied.add("data.task_sizes")
    require_not_overridden(varied, overrides, "--only, --seeds and --orders")
    file = sweep.rows[0].protocol.config(size)
    jobs = [
        _job(row._replace(changes={**row.changes, **changes}), size, overrides, root)
        for changes in repeats.changes(resolve(with_overrides(file, overrides)))
        for row in sweep.rows
    ]
    return checked_jobs(jobs, file, overrides, only)


def require_not_overridden(varied: set[str], overrides: Mapping[str, str], flags: str) -> None:
    if taken := sorted(varied & overrides.keys()):
        raise InputError(f"This sweep sets {taken[0]} itself. Choose runs with {flags}.")


def checked_jobs(
    jobs: Sequence[Job], file: ConfigDict, typed: Collection[str], only: Collection[str] = ()
) -> list[Job]:
    """Returns the jobs as they will run. Any refusal comes before the first run's hours.

    Rows that `only` leaves out still count as readers of a setting, so that the parts of one sweep
    can take the same flags. Their workdirs may hold other runs.
    """
    folders = [(job.row, Workdir(job.workdir)) for job in jobs]
    if all(folder.checkpoints.is_empty() for _, folder in folders):
        configs = list({job.row: job.config for job in jobs}.values())
        require_changes_read([file], configs, typed)
        require_file_read(file, configs)
    if only:
        jobs = _jobs_in_rows(jobs, only)
    # A row's runs are averaged, so all take the settings of one that an earlier release began.
    older = {
        row: folder for row, folder in folders if folder.checkpoints.began_in_an_older_format()
    }
    kept = [
        older[job.row].overrides_as_begun(job.config) if job.row in older else {} for job in jobs
    ]
    begun = [
        job._replace(config=with_overrides(job.config, overrides))
        for job, overrides in zip(jobs, kept, strict=True)
    ]
    for job in begun:
        declare_method(job.config)
        Workdir(job.workdir).require_compatible(job.config)
    return begun


def _job(row: Row, size: str, overrides: Mapping[str, str], root: Path) -> Job:
    """Returns a row's job. Its folder is named for the row's changes, so sweeps can share runs."""
    base = resolve(with_overrides(row.protocol.config(size), overrides))
    config = with_overrides(base, {name: str(value) for name, value in row.changes.items()})
    values = flatten(config)
    fields = differences(config, base, "", "")
    changed = [f"{name}={values[name]}" for name in fields if name not in ("method", "seed")]
    if row.tasks:
        config.data.task_sizes = config.data.task_sizes[: row.tasks]
        changed.append(f"tasks={row.tasks}")
    name = "+".join([config.method, *changed])
    return Job(row.name, config, root / row.protocol.name / name / f"seed-{config.seed}")


class SweepStop(NamedTuple):
    diverged: list[Job]
    out_of_time: bool

    def raise_unless_complete(self) -> None:
        if self.out_of_time:
            raise TimeLimitError(f"{sigterm.stopped}. The same command resumes.")
        if names := "; ".join(map(str, self.diverged)):
            raise TrainingDivergedError(f"These runs diverged: {names}.")


def run_jobs(jobs: Sequence[Job], time_limit: float) -> SweepStop:
    """Trains the unfinished jobs in turn until the time limit. If one diverges, the rest go on."""
    deadline, diverged = time.monotonic() + time_limit, []
    for number, job in enumerate(jobs, 1):
        if job.finished_run():
            continue
        note(f"Run {number} of {len(jobs)}: {job}, in {job.workdir}")
        try:
            run_experiment(job.config, Workdir(job.workdir), max(deadline - time.monotonic(), 0))
        except TrainingDivergedError as error:
            note(f"warning: {error}")
            diverged.append(job)
        except TimeLimitError:
            return SweepStop(diverged, out_of_time=True)
        if time.monotonic() > deadline and not all(later.finished_run() for later in jobs[number:]):
            return SweepStop(diverged, out_of_time=True)
    return SweepStop(diverged, out_of_time=False)


def _jobs_in_rows(jobs: Sequence[Job], rows: Collection[str]) -> list[Job]:
    names = list(dict.fromkeys(job.row for job in jobs))
    if unknown := [name for name in rows if name not in names]:
        raise InputError(f"This sweep has no run {unknown[0]!r}; choose from {', '.join(names)}.")
    return [job for job in jobs if job.row in rows]


def finished_groups(jobs: Sequence[Job]) -> list[Group]:
    runs: dict[str, list[Run]] = {job.row: [] for job in jobs}
    for job in jobs:
        runs[job.row] += filter(None, [job.finished_run()])
    return [Group(name, finished) for name, finished in runs.items() if finished]


def _title_of(sweep: Sweep, size: str, overrides: Mapping[str, str]) -> str:
    """Returns a title that names every override, so that no changed run passes for the paper's."""
    changes = [f"{name}={value}" for name, value in overrides.items() if affects_some_method(name)]
    protocol = f"{size} protocol" + (f" with {', '.join(changes)}" if changes else "")
    if (size != "full" or changes) and any(row.paper for row in sweep.rows):
        protocol += "; the paper's figures are for its own"
    return f"{sweep.title} ({protocol})"


def _caveat_of(size: str, overrides: Mapping[str, str]) -> str:
    if changes := sum(map(affects_some_method, overrides)):
        return f"Not the paper's protocol: {size} size, with {plural(changes, 'setting')} changed."
    return "" if size == "full" else f"Not the paper's protocol: {size} size."


def beside_the_paper(
    sweep: Sweep,
    size: str,
    overrides: Mapping[str, str],
    groups: Sequence[Group],
    diverged: Sequence[Job],
) -> Table:
    """Returns the sweep's table, with our figures and the paper's side by side."""
    ours, printed = {g.name: g for g in groups}, max(len(row.paper) for row in sweep.rows)
    rows: list[list[Cell]] = []
    for row in sweep.rows:
        group = ours.get(row.name)
        done = str(len(group.runs)) if group else "not run"
        if lost := sum(job.row == row.name for job in diverged):
            done = f"{done}, and {lost} diverged" if group else "diverged"
        figures = [measured(group, name) if group else None for name in sweep.measures]
        paper = [Spread(value) for value in row.paper]
        rows.append([row.name, done, *figures, *paper, *[None] * (printed - len(paper))])
    theirs = [f"Paper's {name.lower()}" for name in sweep.measures[:printed]]
    header = ["Run", count_title(groups), *sweep.measures, *theirs]
    return Table(
        "paper", _title_of(sweep, size, overrides), header, rows, _caveat_of(size, overrides)
    )
