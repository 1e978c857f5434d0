"""The command `aspil report`."""

from argparse import Namespace
from pathlib import Path

from aspil_jax.report.compose import write_report
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.runs import find_groups
from aspil_jax.report.summaries import summary
from aspil_jax.report.tables import as_text
from aspil_jax.system import runtime


def run(flags: Namespace) -> None:
    runtime.tune_process()
    groups = find_groups(Path(path).expanduser() for path in flags.runs)
    tasks = max(len(group.classes) for group in groups)
    if flags.task is not None and not 1 <= flags.task <= tasks:
        flags.refuse(f"--task must be from 1 to {tasks}")
    write_report(groups, ReportFolder(Path(flags.out).expanduser()), flags.task)
    print(as_text(summary(groups)))
