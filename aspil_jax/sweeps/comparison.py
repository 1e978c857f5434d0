"""Compares methods on any config, paired by seed and class order."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy.special
from ml_collections import ConfigDict

from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.report.measures import MEASURES, measured
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Cell, Spread, Table
from aspil_jax.sweeps.run import Job, checked_jobs, require_not_overridden

_MEASURES, _PAIRED = ("Average", "Last", "Forgetting"), ("Average", "Last")


def comparison_jobs(
    config: ConfigDict,
    overrides: Mapping[str, str],
    methods: Sequence[str],
    seeds: Sequence[int],
    orders: Sequence[int],
    root: Path,
) -> list[Job]:
    """Returns a job for each method, seed and order. With no `orders`, it takes the config's."""
    varied = {"method", "seed", *(["data.order_seed"] if orders else [])}
    require_not_overridden(varied, overrides, "--methods, --seeds and --orders")
    base = resolve(with_overrides(config, overrides))
    if orders and base.data.class_order:
        raise InputError("data.class_order fixes the order of the classes. Leave out --orders.")
    jobs = []
    for order in orders or [base.data.order_seed]:
        for seed in seeds:
            for method in methods:
                changes = {"method": method, "seed": str(seed), "data.order_seed": str(order)}
                workdir = root / method / f"order-{order}" / f"seed-{seed}"
                jobs.append(Job(method, with_overrides(base, changes), workdir))
    return checked_jobs(jobs, config, overrides)


def paired_table(title: str, jobs: Sequence[Job], groups: Sequence[Group], against: str) -> Table:
    """Returns each method's figures, and its differences from those of the method `against`."""
    by_name, rows = {group.name: group for group in groups}, []
    for method in dict.fromkeys(job.row for job in jobs):
        group, planned = by_name.get(method), sum(job.row == method for job in jobs)
        done = len(group.runs) if group else 0
        row: list[Cell] = [method, f"{done}" if done == planned else f"{done} of {planned}"]
        row += [measured(group, name) if group else None for name in _MEASURES]
        for name in _PAIRED:
            ours, theirs = (_by_pair(by_name.get(one), name) for one in (method, against))
            gaps = [
                ours[pair] - theirs[pair] for pair in ours if pair in theirs and method != against
            ]
            row += [Spread(float(np.mean(gaps))) if gaps else None, _interval(gaps)]
        rows.append(row)
    paired = [text for name in _PAIRED for text in (f"{name} - {against}", "95% interval")]
    return Table("comparison", title, ["Method", "Runs", *_MEASURES, *paired], rows)


def _by_pair(group: Group | None, measure: str) -> dict[tuple[int, int], float]:
    values = {
        (run.seed, run.settings["data.order_seed"]): MEASURES[measure](run.results)
        for run in (group.runs if group else ())
    }
    return {pair: value for pair, value in values.items() if value is not None}


def _interval(gaps: Sequence[float]) -> str | None:
    """Returns Student's interval for the mean of the paired differences."""
    if len(gaps) < 2:
        return None
    reach = scipy.special.stdtrit(len(gaps) - 1, 0.975) * np.std(gaps, ddof=1) / len(gaps) ** 0.5
    return f"[{np.mean(gaps) - reach:.2f}, {np.mean(gaps) + reach:.2f}]"
