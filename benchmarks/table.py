"""The benchmark's record as Markdown: a table of medians for each group."""

import collections
import statistics
from typing import Any

from benchmarks.jobs import GROUPS

_TIMES = {"step_ms": "Step, ms", "ms": "Milliseconds", "seconds": "Seconds"}
_COLUMNS = {
    "steps": ("Steps", ".0f"),
    "outside_percent": ("Outside steps, %", ".1f"),
    "accuracy": ("Average accuracy", ".1f"),
    "kernels": ("Kernels a step", ".0f"),
    "cold_seconds": ("Cold, s", ".1f"),
    "first_step_seconds": ("First step, s", ".1f"),
    "host_gb": ("Host GB", ".2f"),
    "device_gb": ("Device GB", ".2f"),
}

_Samples = dict[str, list[float]]  # by figure


def markdown(record: dict[str, Any]) -> str:
    parts = [", ".join(f"{name} {value}" for name, value in record["machine"].items())]
    for group, jobs in record["rounds"].items():
        rows: dict[str, _Samples] = collections.defaultdict(lambda: collections.defaultdict(list))
        for job, rounds in jobs.items():
            for name, figures in (row for measured in rounds for row in measured.items()):
                for figure, value in figures.items():
                    rows[name or job][figure].append(value)
        if rows:
            parts += [f"### {GROUPS[group]}", _table(rows)]
    return "\n\n".join(parts) + "\n"


def _table(rows: dict[str, _Samples]) -> str:
    held = {figure for samples in rows.values() for figure in samples}
    time = next((figure for figure in _TIMES if figure in held), "seconds")
    columns = {figure: column for figure, column in _COLUMNS.items() if figure in held}
    first = next(iter(rows.values())).get(time)
    titles = ["", f"{_TIMES[time]} (range)", "Ratio", *(title for title, _ in columns.values())]
    lines = [titles]
    for name, samples in rows.items():
        times, spread, ratio = samples.get(time), "not measured", ""
        if times:
            spread = f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"
        if times and first:
            ratio = f"{statistics.median(times) / statistics.median(first):.2f}"
        others = [
            format(statistics.median(samples[figure]), form) if figure in samples else ""
            for figure, (_, form) in columns.items()
        ]
        lines.append([name, spread, ratio, *others])
    return markdown_rows(lines)


def markdown_rows(lines: list[list[str]]) -> str:
    """Returns a table whose first line holds the titles."""
    ruled = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in ruled)
