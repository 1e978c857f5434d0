"""A CSV file of image paths and labels, as spreadsheets save it."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import is_named_like_an_image
from aspil_jax.data.splits import SCORING_ROLES, Splits, is_split_name, role_of
from aspil_jax.data.text_lists import lines_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import note, plural

_DELIMITERS = ",;\t|"
_HEADINGS = {  # each column's, by preference
    "path": ("(file|image|img|photo)?paths?", "(file|image|img|photo|picture)(file)?(name|id)?s?"),
    "label": ("(label|class|category)name", "labels?", "class", "category", "target|species"),
    "split": ("(data)?split|isvalid", "set|subset|usage|partition|phase"),
}
_IS_VALID = {"true": "val", "1": "val", "false": "train", "0": "train"}  # as fastai marks them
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
            _cell(cells, columns[name]) if name in columns else "" for name in _HEADINGS
        )
        if not path or not label:
            raise InputError(f"{table}, line {line}: it gives no path and label. {_ADVICE}")
        if "\n" in path + label:
            raise InputError(f"{table}, line {line}: a cell spans several lines. Check its quotes.")
        file = folder / os.path.expanduser(path)
        file = file if "\\" not in path or file.exists() else folder / path.replace("\\", "/")
        listed.append(Listed(file, class_name(label), split, line))
    if not listed:
        raise InputError(f"{table} ends before its first image. {_ADVICE}")
    return listed


def _rows(lines: Sequence[str], delimiter: str, table: Path) -> Rows:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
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
    header: list[str] = []
    for place, (line, cells) in enumerate(rows):
        if _has_image(cells):
            below, columns = rows[place:], {}
        elif columns := _named_columns(cells) or {}:
            header, below = cells, [row for row in rows[place + 1 :] if row[1] != cells]
        else:
            header = cells
            continue
        columns = _by_content(columns, below, f"{table}, line {line}")
        if "split" in columns and re.fullmatch(r"(?i)is.?valid", _cell(header, columns["split"])):
            below = [(n, _with_split_names(row, columns["split"])) for n, row in below]
        used = (
            f"{name} from {_cell(header, n) or f'column {n + 1}'}" for name, n in columns.items()
        )
        note(f"Reading {table}: {', '.join(used)}.")
        return columns, below
    if rows:
        raise InputError(f"{table} has no column of image paths, such as cats/1.jpg. {_ADVICE}")
    return {}, []


def _cell(cells: list[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _with_split_names(cells: list[str], column: int) -> list[str]:
    return [_IS_VALID.get(c.lower(), c) if n == column else c for n, c in enumerate(cells)]


def _by_content(named: dict[str, int], rows: Rows, where: str) -> dict[str, int]:
    """Returns the `named` columns, completed by what the cells hold, which must leave no doubt."""
    found: dict[str, list[int]] = {name: [] for name in _HEADINGS}
    for place, first in enumerate(rows[0][1] if rows else ()):
        if is_named_like_an_image(first):
            found["path"].append(place)
        elif first and place != named.get("label"):
            is_split = all(map(is_split_name, {_cell(cells, place) for _, cells in rows}))
            found["split" if is_split else "label"].append(place)
    columns = dict(named)
    if found["path"] and named.get("path") not in found["path"]:  # an id may lie beside the file
        columns.pop("path", None)
    for name, places in found.items():
        if name not in columns and len(places) > 1:
            raise InputError(f"{where}: cannot tell which column is the {name}. {_ADVICE}")
        if places:
            columns.setdefault(name, places[0])
    return columns
