"""A table, as text, Markdown, CSV, LaTeX or HTML. Each form escapes the names in it."""

import csv
import functools
import html
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aspil_jax.system.terminal import columns, padded, printable

_STARTS_A_FORMULA = ("=", "+", "-", "@")
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_LATEX_MARKS = {
    **{mark: rf"\{mark}" for mark in "{}$&#_%"},
    **{mark: f"{{{mark}}}" for mark in "[]*-"},  # else an argument of \\, or a dash
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


class Spread(NamedTuple):
    """A mean over seeds, with its standard deviation."""

    mean: float
    deviation: float | None = None  # the sample deviation; None for a single seed

    @classmethod
    def of(cls, values: np.ma.MaskedArray) -> "Spread | None":
        scored = values.compressed()
        if not len(scored):
            return None
        return cls(float(scored.mean()), float(scored.std(ddof=1)) if len(scored) > 1 else None)


Cell = str | int | Spread | None


class Table(NamedTuple):
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caveat: str = ""  # Markdown and LaTeX have no title, so they carry this below the table

    def shown(self, escape: Callable[[str], str], plus_minus: str = "±") -> list[list[str]]:
        """Returns the header and the rows as text, with `escape` applied to each string."""

        def show(cell: Cell) -> str:
            if isinstance(cell, Spread):
                return f" {plus_minus} ".join(f"{part:.2f}" for part in cell if part is not None)
            if isinstance(cell, str):
                return escape(printable(cell))
            return "" if cell is None else f"{cell:,}"

        return [list(map(show, row)) for row in (self.header, *self.rows)]

    def numeric(self) -> list[bool]:
        cells = zip(*self.rows, strict=True)
        return [not any(isinstance(cell, str) for cell in column) for column in cells]


def text_cell(text: str) -> str:
    """Returns `text` for a CSV cell, after an apostrophe if a spreadsheet would run it."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text


def as_text(table: Table) -> str:
    rows = table.shown(str)
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(width) if is_number else padded(cell, width)
            for cell, width, is_number in zip(row, widths, table.numeric(), strict=True)
        ).rstrip()
        for row in rows
    )
    return "\n".join([printable(table.title), *lines])


def as_markdown(table: Table) -> str:
    escape = functools.partial(_MARKDOWN_MARKS.sub, r"\\\g<0>")
    header, *rows = table.shown(escape)
    rule = ["---:" if is_number else "---" for is_number in table.numeric()]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
    return f"{lines}\n{escape(table.caveat)}\n" if table.caveat else lines


def as_csv(table: Table) -> str:
    """Returns the table as CSV. Deviations get their own columns, so every figure is a number."""
    header: list[str] = []
    cells: list[list[object]] = []
    for heading, column in zip(table.header, zip(*table.rows, strict=True), strict=True):
        header.append(text_cell(heading))
        cells.append([_csv_value(cell) for cell in column])
        deviations = [cell.deviation if isinstance(cell, Spread) else None for cell in column]
        if any(deviation is not None for deviation in deviations):
            header.append(f"{text_cell(heading)} deviation")
            cells.append([None if value is None else round(value, 4) for value in deviations])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *zip(*cells, strict=True)])
    return text.getvalue()


def _csv_value(cell: Cell) -> object:
    if isinstance(cell, Spread):
        return round(cell.mean, 4)
    return text_cell(cell) if isinstance(cell, str) else cell


def as_latex(table: Table) -> str:
    marks = str.maketrans(_LATEX_MARKS)
    shown = table.shown(lambda text: text.translate(marks), r"$\pm$")
    header, *rows = (" & ".join(row) + r" \\" for row in shown)
    alignment = "".join("r" if is_number else "l" for is_number in table.numeric())
    start, rule, end = rf"\begin{{tabular}}{{{alignment}}}", r"\hline", r"\end{tabular}"
    caveat = rf"\multicolumn{{{len(alignment)}}}{{l}}{{{table.caveat.translate(marks)}}} \\"
    below = [caveat] if table.caveat else []
    return "\n".join([start, rule, header, rule, *rows, rule, *below, end, ""])


def as_html(table: Table) -> str:
    def line(row: list[str], tag: str) -> str:
        kinds = (' class="number"' if is_number else "" for is_number in table.numeric())
        cells = (f"<{tag}{kind}>{cell}</{tag}>" for cell, kind in zip(row, kinds, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    header, *rows = table.shown(html.escape)
    caption = f"<caption>{html.escape(printable(table.title))}</caption>"
    body = "\n".join(line(row, "td") for row in rows)
    return f'<div class="wide"><table>{caption}{line(header, "th")}\n{body}</table></div>'


FILE_FORMS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
