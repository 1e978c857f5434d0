"""Puts a report together: its page, its figures and its tables."""

import re
from collections.abc import Collection, Iterator, Sequence

from tqdm import tqdm

from aspil_jax.errors import InputError
from aspil_jax.report import charts, summaries
from aspil_jax.report.drawing import report_style
from aspil_jax.report.fairness import warnings_about
from aspil_jax.report.folder import PAGE, ReportFolder
from aspil_jax.report.idle_parts import idle_parts
from aspil_jax.report.inspection import Inspection
from aspil_jax.report.network_charts import pictures_of
from aspil_jax.report.page import Section, page
from aspil_jax.report.paper_figures import Draw
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import FILE_FORMS, Table
from aspil_jax.system.terminal import note

_TERMS = (
    "Average is the mean over tasks of the accuracy on all classes seen, and last is that accuracy "
    "after the final task. Repeats of a run are shown as mean ± deviation."
)
_LONGEST_PREFIX = 40
_TABLES = (summaries.summary, summaries.further_measures, summaries.by_task, summaries.cost)


def write_report(
    groups: Sequence[Group],
    out: ReportFolder,
    task: int | None = None,
    lead: Table | None = None,
    varied: Collection[str] = (),
    draw: Draw | None = None,
) -> None:
    """Writes the page, figures and tables of `groups` into `out`.

    `task` chooses the snapshots to inspect. A sweep gives its own table as `lead`, whose caveat
    goes to every table, the fields that it sets on purpose as `varied`, and any figures of its own
    as `draw`.
    """
    warnings = warnings_about(groups, varied)
    tables = [make(groups) for make in _TABLES]
    if (settings := summaries.differing_settings(groups)).rows:
        tables.append(settings)
    with report_style():
        tables = [lead, *tables] if lead else tables
        pictures = (draw(groups) if draw else []) + charts.comparisons(groups)
        sections = [Section("", "Overview", _TERMS, tables, pictures)]
        for number, group in enumerate(tqdm(groups, "drawing", leave=False, disable=None), 1):
            sections.append(_section_of(group, number, task, warnings))
    for warning in warnings:
        note(f"warning: {warning}")
    title = lead.title if lead else "Class-incremental learning"
    files = dict(_files(sections, lead.caveat if lead else ""))
    out.replace_with({**files, PAGE: page(title, warnings, sections).encode()})
    note(f"Wrote {out.path / PAGE}, with figures/, pdf/ and tables/ beside it.")


def _section_of(group: Group, number: int, task: int | None, warnings: list[str]) -> Section:
    words = re.findall("[a-z0-9]+", group.name.lower()[:_LONGEST_PREFIX])
    prefix = "-".join([f"{number:02d}", *words, ""])
    repeats = ", ".join(map(group.name_of, group.runs))
    remark = f"Method {group.first.settings['method']}; {repeats}."
    tables = [summaries.matrix(group), summaries.cost_of_each_task(group)]
    pictures = [charts.matrix(group), *charts.activity(group)]
    for run in group.runs:
        warnings += [
            f"In {group.name}, {group.name_of(run)}: {m}" for m in idle_parts(run.results).values()
        ]
    try:
        inspection = Inspection(group.first.folder, task)
    except InputError as error:
        warnings.append(f"{group.name} has no figures of its network. {error}")
    else:
        remark += (
            f" The network is that of {group.name_of(group.first)}, after task "
            f"{inspection.snapshot.task}."
        )
        pictures += pictures_of(inspection)
        if inspection.confusion is not None:
            tables.append(summaries.by_class(inspection.confusion, inspection.class_names))
    return Section(prefix, group.name, remark, (), pictures, tables)


def _files(sections: Sequence[Section], caveat: str) -> Iterator[tuple[str, bytes]]:
    for section in sections:
        for picture in section.pictures:
            yield f"figures/{section.prefix}{picture.name}.png", picture.png
            yield f"pdf/{section.prefix}{picture.name}.pdf", picture.pdf
        for table in (*section.tables, *section.folded_tables):
            for suffix, form in FILE_FORMS.items():
                encoding = "utf-8-sig" if suffix == "csv" else "utf-8"  # Excel needs the BOM
                content = form(table._replace(caveat=caveat)).encode(encoding)
                yield f"tables/{section.prefix}{table.name}.{suffix}", content
