"""A CSV file of image paths and labels, as spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import is_named_like_an_image
from aspil_jax.data.splits import SCORING_ROLES, Splits, role_of
from aspil_jax.data.text_lists import lines_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import note, plural

_DELIMITERS = ",;\t|"
_HEADINGS = {  # each column's, by preference
    "path": ("(file|image|img|photo)?paths?", "(file|image|img|photo|picture)(file)?(name|id)?s?"),
    "label": ("(label|class|category)name", "(labels?|class|category|target|species)"),
    "split": ("(split|set|subset|usage|partition|dataset)",),
}
_ADVICE = "A list has the header path,label and then a line for each image."

Rows = list[tuple[int, list[str]]]  # each with its line number


class Listed(NamedTuple):
    file: Path
    class_name: str
    split: str  # as written; empty if the list has no such column
    line: int


def listed_splits(table: Path) -> Splits:
    """Returns a user's list by split. Its paths are relative to its own folder."""
    by_role: dict[str, list[tuple[Path, str]]] = {}
    for file, name, split, line in listed_images(table, table.parent):
        if not (role := role_of(split) if split else "train"):
            raise InputError(
                f"{table}, line {line}: the split is {split!r}, not train, val or test."
            )
        by_role.setdefault(role, []).append((file, name))
    scored_on = next((role for role in SCORING_ROLES if role in by_role), "validation")
    for role in sorted(by_role.keys() - {"train", scored_on}):
        note(f"Not using the {plural(len(by_role[role]), role + ' image')} of {table}.")
    return Splits(by_role.get("train", []), by_role.get(scored_on, []), scored_on)


def listed_images(table: Path, folder: Path) -> list[Listed]:
    """Returns the list's rows, with their paths inside `folder`."""
    lines = lines_of(table.read_bytes(), table)
    rows = max((_rows(lines, mark, table) for mark in _DELIMITERS), key=_fit)
    columns, rows = _columns(rows, table)
    listed = []
    for line, cells in rows:
        path, label, split = (
            "".join(cells[columns[name] :][:1]) if name in columns else "" for name in _HEADINGS
        )
        if not path or not label:
            raise InputError(f"{table}, line {line}: it gives no path and label. {_ADVICE}")
        file = folder / Path(path).expanduser() if path.startswith("~/") else folder / path
        file = file if "\\" not in path or file.exists() else folder / path.replace("\\", "/")
        listed.append(Listed(file, class_name(label), split, line))
    if not listed:
        raise InputError(f"{table} ends before its first image. {_ADVICE}")
    return listed


def _rows(lines: Sequence[str], delimiter: str, table: Path) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{table}, line {reader.line_num}: {error}. {_ADVICE}") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _fit(rows: Rows) -> tuple[bool, int]:
    """Returns how well a delimiter has divided the lines. A title may lie above the header."""
    has_header = any(_named_columns(cells) for _, cells in rows[:20])
    return has_header, sum(len(cells) > 1 and _has_image(cells) for _, cells in rows)


def _has_image(cells: list[str]) -> bool:
    return any(map(is_named_like_an_image, cells))


def _named_columns(cells: list[str]) -> dict[str, int] | None:
    headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    columns: dict[str, int] = {}
    for name, patterns in _HEADINGS.items():
        for pattern in patterns:
            for place, heading in enumerate(headings):
                if re.fullmatch(pattern, heading):
                    columns.setdefault(name, place)
    return columns if {"path", "label"} <= columns.keys() else None


def _columns(rows: Rows, table: Path) -> tuple[dict[str, int], Rows]:
    """Returns the place of each column, and the rows below the header."""
    for place, (line, cells) in enumerate(rows):
        if columns := _named_columns(cells):
            return columns, [row for row in rows[place + 1 :] if row[1] != cells]
        if _has_image(cells):  # with no header that we know, the content must leave no doubt
            return _evident_columns(rows[place:], f"{table}, line {line}"), rows[place:]
    return {}, []


def _evident_columns(rows: Rows, where: str) -> dict[str, int]:
    found: dict[str, int] = {}
    for place in (place for place, cell in enumerate(rows[0][1]) if cell):
        column = {"".join(cells[place:][:1]) for _, cells in rows}
        is_path = is_named_like_an_image(rows[0][1][place])
        name = "path" if is_path else "split" if all(map(role_of, column)) else "label"
        if found.setdefault(name, place) != place:
            raise InputError(f"{where}: cannot tell which column is the {name}. {_ADVICE}")
    return found
