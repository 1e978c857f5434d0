"""The command `aspil sweep`."""

from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from aspil_jax.config.fields import DATA_LOCATION
from aspil_jax.config.files import load_config
from aspil_jax.errors import require_choice
from aspil_jax.report.compose import write_report
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.paper_figures import Draw
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Table, as_text
from aspil_jax.sweeps.catalogue import all_sweeps
from aspil_jax.sweeps.comparison import comparison_jobs, paired_table
from aspil_jax.sweeps.repeats import Repeats, with_differences
from aspil_jax.sweeps.run import Job, beside_the_paper, finished_groups, plan_jobs, run_jobs
from aspil_jax.system import runtime


def run(flags: Namespace) -> None:
    runtime.tune_process()
    (_reproduce if flags.name else _compare)(flags, flags.overrides)


def _reproduce(flags: Namespace, overrides: dict[str, str]) -> None:
    require_choice("The sweep", flags.name, sweeps := all_sweeps())  # with any plugin's methods
    sweep, size = sweeps[flags.name], flags.protocol or "full"
    root = Path(flags.workdir).expanduser() / size
    only = [] if flags.only is None else _items(flags.only)
    jobs = plan_jobs(sweep, size, _repeats(flags), overrides, root, only)
    if only:
        sweep = sweep._replace(rows=[row for row in sweep.rows if row.name in only])
    protocols = {row.name: row.protocol for row in sweep.rows}
    if flags.against:
        require_choice("--against", flags.against, protocols)
    named = overrides | ({"data.order_seed": flags.orders} if flags.orders else {})

    def table_of(groups: list[Group], diverged: list[Job]) -> Table:
        table = beside_the_paper(sweep, size, named, groups, diverged)
        if not flags.against:
            return table
        alike = [group for group in groups if protocols[group.name] == protocols[flags.against]]
        return with_differences(table, alike, flags.against, sweep.measures[:2])

    _run_and_report(
        jobs,
        flags.time_limit,
        table_of,
        root / "reports" / flags.name,
        {"data.task_sizes", *sweep.varied_fields},
        sweep.draw,
    )


def _compare(flags: Namespace, overrides: dict[str, str]) -> None:
    methods = list(dict.fromkeys(_items(flags.methods)))
    require_choice("--against", against := flags.against or methods[0], dict.fromkeys(methods))
    repeats = _repeats(flags)
    root = Path(flags.workdir).expanduser() / Path(flags.config).stem
    jobs = comparison_jobs(load_config(flags.config), overrides, methods, repeats, root)
    changes = "".join(
        f", {name}={value}" for name, value in overrides.items() if name not in DATA_LOCATION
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
    draw: Draw | None = None,
) -> None:
    out = ReportFolder(folder)
    stop = run_jobs(jobs, time_limit)
    table = table_of(groups := finished_groups(jobs), stop.diverged)
    print(as_text(table), flush=True)
    if groups and not stop.out_of_time:
        write_report(groups, out, lead=table, varied=varied, draw=draw)
    stop.raise_unless_complete()


def _repeats(flags: Namespace) -> Repeats:
    orders = [] if flags.orders is None else _numbers(flags, "orders")
    return Repeats(_numbers(flags, "seeds"), orders)


def _numbers(flags: Namespace, name: str) -> list[int]:
    items = _items(getattr(flags, name))
    if not all(map(str.isdecimal, items)) or len(set(map(int, items))) < len(items):
        flags.refuse(f"--{name} must be different whole numbers, as in --{name}=0,1,2")
    return list(map(int, items))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
