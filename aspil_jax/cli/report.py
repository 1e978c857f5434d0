"""Writes one HTML page of tables and figures for one run or many, and prints its first table.

Runs that differ only in seed become mean and deviation. It needs no data set.
"""

from collections.abc import Sequence
from pathlib import Path

from aspil_jax.cli.arguments import Parser
from aspil_jax.report.compose import write_report
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.runs import find_groups
from aspil_jax.report.summaries import summary
from aspil_jax.report.tables import as_text


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil report", __doc__)
    parser.add_argument("runs", metavar="DIR", nargs="*", help="a workdir, or a folder of them")
    parser.add_argument("--out", metavar="DIR", default="report", help="default: report")
    parser.add_task()
    flags = parser.parse_without_overrides(argv)
    if not flags.runs or not all([*flags.runs, flags.out]):
        parser.error("Give the runs and a folder, as in runs/aspil runs/icarl --out=report")
    groups = find_groups(Path(path).expanduser() for path in flags.runs)
    tasks = max(len(group.classes) for group in groups)
    if flags.task is not None and not 1 <= flags.task <= tasks:
        parser.error(f"--task must be from 1 to {tasks}")
    write_report(groups, ReportFolder(Path(flags.out).expanduser()), flags.task)
    print(as_text(summary(groups)))
