"""Trains many runs, and prints one table of them.

With NAME, they are those of one of the paper's tables or figures. With --config and --methods, it
compares methods on any config, paired by seed and class order.

The same command again resumes. The paper's sweeps in one workdir share the runs that they have in
common. Any --config.NAME=VALUE goes to every run, as in --config.data.dir=DIR.
"""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from aspil_jax.cli.arguments import Parser
from aspil_jax.config.files import load_config
from aspil_jax.errors import require_choice
from aspil_jax.report.compose import write_report
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Table, as_text
from aspil_jax.sweeps.catalogue import all_sweeps
from aspil_jax.sweeps.comparison import comparison_jobs, paired_table
from aspil_jax.sweeps.protocols import SIZES
from aspil_jax.sweeps.run import (
    Job,
    beside_the_paper,
    finished_groups,
    jobs_in_rows,
    plan_jobs,
    run_jobs,
    title_of,
)


def run(argv: Sequence[str]) -> None:
    listing = "".join(f"\n  {name:<13}{sweep.title}" for name, sweep in all_sweeps().items())
    parser = Parser("aspil sweep", f"{__doc__}\nsweeps:{listing}")
    parser.add_argument("--seeds", metavar="N,N", default="0", help="default: 0")
    parser.add_argument(
        "--workdir", metavar="DIR", default="runs/sweeps", help="default: runs/sweeps"
    )
    parser.add_time_limit()
    paper = parser.add_argument_group("one of the paper's tables")
    paper.add_argument("name", metavar="NAME", nargs="?", help="one of the sweeps above")
    paper.add_argument("--protocol", choices=SIZES, help="default: full, which needs a GPU")
    paper.add_argument("--only", metavar="RUN,RUN", help="trains and shows only these rows")
    own = parser.add_argument_group("a comparison on any config")
    own.add_argument("--config", metavar="FILE", help="a config file, or a bundled one's name")
    own.add_argument("--methods", metavar="A,B")
    own.add_argument("--orders", metavar="N,N", help="values of data.order_seed")
    own.add_argument("--against", metavar="METHOD", help="default: the first of --methods")
    flags, overrides = parser.parse(argv)
    is_own = any((flags.config, flags.methods, flags.orders, flags.against))
    if is_own and any((flags.name, flags.protocol, flags.only)):
        parser.error("NAME, --protocol and --only cannot go with --config and --methods")
    if not flags.workdir or not (flags.config and flags.methods if is_own else flags.name):
        parser.error("Name a sweep, as in table8, or give --config=FILE and --methods=A,B")
    (_compare if is_own else _reproduce)(parser, flags, overrides)


def _reproduce(parser: Parser, flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    require_choice("The sweep", flags.name, sweeps := all_sweeps())  # with any plugin's methods
    sweep, size = sweeps[flags.name], flags.protocol or "full"
    root = Path(flags.workdir).expanduser() / size
    jobs = plan_jobs(sweep, size, _numbers(parser, "--seeds", flags.seeds), overrides, root)
    if flags.only is not None:
        jobs = jobs_in_rows(jobs, rows := _items(flags.only))
        sweep = sweep._replace(rows=[row for row in sweep.rows if row.name in rows])
    title = title_of(sweep, size, overrides)
    _run_and_report(
        jobs,
        flags.time_limit,
        lambda groups, diverged: beside_the_paper(sweep, title, groups, diverged),
        root / "reports" / flags.name,
        {"data.task_sizes", *sweep.varied_fields},
    )


def _compare(parser: Parser, flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    methods = list(dict.fromkeys(_items(flags.methods)))
    require_choice("--against", against := flags.against or methods[0], dict.fromkeys(methods))
    seeds = _numbers(parser, "--seeds", flags.seeds)
    orders = [] if flags.orders is None else _numbers(parser, "--orders", flags.orders)
    root = Path(flags.workdir).expanduser() / Path(flags.config).stem
    jobs = comparison_jobs(load_config(flags.config), overrides, methods, seeds, orders, root)
    changes = "".join(
        f", {name}={value}" for name, value in overrides.items() if name != "data.dir"
    )
    title = f"Accuracy in percent under {Path(flags.config).name}{changes}"
    _run_and_report(
        jobs,
        flags.time_limit,
        lambda groups, _: paired_table(title, jobs, groups, against),
        root / "report",
    )


def _run_and_report(
    jobs: Sequence[Job],
    time_limit: float,
    table_of: Callable[[list[Group], list[Job]], Table],
    folder: Path,
    varied: Collection[str] = (),
) -> None:
    out = ReportFolder(folder)
    outcome = run_jobs(jobs, time_limit)
    table = table_of(groups := finished_groups(jobs), outcome.diverged)
    print(as_text(table), flush=True)
    if groups and not outcome.out_of_time:
        write_report(groups, out, lead=table, varied=varied)
    outcome.raise_unless_complete()


def _numbers(parser: Parser, flag: str, text: str) -> list[int]:
    items = _items(text)
    if not all(map(str.isdecimal, items)) or len(set(map(int, items))) < len(items):
        parser.error(f"{flag} must be different whole numbers, as in {flag}=0,1,2")
    return list(map(int, items))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
