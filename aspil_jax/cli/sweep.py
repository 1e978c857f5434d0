"""Trains the runs of one of the paper's tables or figures, and prints ours beside the paper's.

The same command again resumes. Sweeps in one workdir share the runs that they have in common.
Any --config.NAME=VALUE goes to every run, as in --config.data.dir=DIR.
"""

from collections.abc import Sequence
from pathlib import Path

from aspil_jax.cli.arguments import Parser
from aspil_jax.errors import require_choice
from aspil_jax.report.compose import write_report
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.tables import as_text
from aspil_jax.sweeps.catalogue import all_sweeps
from aspil_jax.sweeps.protocols import SIZES
from aspil_jax.sweeps.run import (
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
    parser.add_argument("name", metavar="NAME", nargs="?", help="one of the sweeps above")
    parser.add_argument(
        "--protocol", choices=SIZES, default="full", help="default: full, which needs a GPU"
    )
    parser.add_argument("--seeds", metavar="N,N", default="0", help="default: 0")
    parser.add_argument("--only", metavar="RUN,RUN", help="trains only these rows of the table")
    parser.add_argument(
        "--workdir", metavar="DIR", default="runs/sweeps", help="default: runs/sweeps"
    )
    parser.add_time_limit()
    flags, overrides = parser.parse(argv)
    sweeps, seeds = all_sweeps(), _items(flags.seeds)  # a plugin may have added a method by now
    if not flags.name or not flags.workdir:
        parser.error("Name a sweep and a folder, as in table8 --workdir=runs/sweeps")
    require_choice("The sweep", flags.name, sweeps)
    if not all(map(str.isdecimal, seeds)) or len(set(map(int, seeds))) < len(seeds):
        parser.error("--seeds must be different whole numbers, as in --seeds=0,1,2")
    sweep, root = sweeps[flags.name], Path(flags.workdir).expanduser() / flags.protocol
    out = ReportFolder(root / "reports" / flags.name)
    jobs = plan_jobs(sweep, flags.protocol, list(map(int, seeds)), overrides, root)
    chosen = jobs if flags.only is None else jobs_in_rows(jobs, _items(flags.only))
    outcome = run_jobs(chosen, flags.time_limit)
    groups, title = finished_groups(jobs), title_of(sweep, flags.protocol, overrides)
    table = beside_the_paper(sweep, title, groups, outcome.diverged)
    print(as_text(table), flush=True)
    if groups and not outcome.out_of_time:
        write_report(groups, out, lead=table, varied={"data.task_sizes", *sweep.varied_fields})
    outcome.raise_unless_complete()


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
