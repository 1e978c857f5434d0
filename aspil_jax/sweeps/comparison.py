"""Compares methods on any config, paired by seed and class order."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.report.measures import measured
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Cell, Table
from aspil_jax.sweeps.repeats import Repeats, with_differences
from aspil_jax.sweeps.run import Job, checked_jobs, require_not_overridden

_MEASURES = ("Average", "Last", "Forgetting")


def comparison_jobs(
    config: ConfigDict,
    overrides: Mapping[str, str],
    methods: Sequence[str],
    repeats: Repeats,
    root: Path,
) -> list[Job]:
    varied = {"method", *repeats.varied_fields}
    require_not_overridden(varied, overrides, "--methods, --seeds and --orders")
    base = resolve(with_overrides(config, overrides))
    jobs = []
    for changes in repeats.changes(base):
        for method in methods:
            own = with_overrides(base, {"method": method, **changes})
            workdir = root / method / f"order-{own.data.order_seed}" / f"seed-{own.seed}"
            jobs.append(Job(method, own, workdir))
    return checked_jobs(jobs, config, overrides)


def paired_table(title: str, jobs: Sequence[Job], groups: Sequence[Group], against: str) -> Table:
    """Returns each method's figures, and its differences from those of the method `against`."""
    by_name, rows = {group.name: group for group in groups}, []
    for method in dict.fromkeys(job.row for job in jobs):
        group, planned = by_name.get(method), sum(job.row == method for job in jobs)
        done = len(group.runs) if group else 0
        row: list[Cell] = [method, f"{done}" if done == planned else f"{done} of {planned}"]
        rows.append(row + [measured(group, name) if group else None for name in _MEASURES])
    table = Table("comparison", title, ["Method", "Runs", *_MEASURES], rows)
    return with_differences(table, groups, against, _MEASURES[:2])
