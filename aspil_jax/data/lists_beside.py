"""Notices when a folder's labels lie in a list inside it, and not in the names of its folders."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import ClassFiles
from aspil_jax.data.list_columns import Chosen, UnclearLabelsError, named_cells
from aspil_jax.data.list_files import NearbyFiles
from aspil_jax.data.list_formats import rows_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, silenced

_MOST_READ = 10
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def offer_of(tables: Collection[Path]) -> str:
    """Returns a sentence that names the files which may hold labels, to end a message with."""
    likely = [one for one in _nearest(tables) if one.suffix.lower() != ".txt" or _rows(one) != []]
    return f"\nIf the labels are in a list, give that as the data:{bulleted(likely)}" * bool(likely)


def disagreeing(tables: Collection[Path], files: ClassFiles) -> Path | None:
    """Returns a list that divides these images into other classes than their folders do."""
    if not tables:
        return None
    folder_of = {os.path.abspath(file): name for file, name in files}
    classes = set(folder_of.values())
    are_parts = len({re.sub(r"\d+", "", name) for name in classes}) == 1
    for table in _nearest(tables):
        if (rows := _rows(table)) is None:
            if are_parts and not all(map(str.isdigit, classes)):
                return table
            continue
        found = [(folder_of.get(os.path.abspath(file)), label) for file, label in rows]
        found = [pair for pair in found if pair[0]]
        folders, labels = {folder for folder, _ in found}, {label for _, label in found}
        is_renaming = len(set(found)) == len(folders) == len(labels)
        is_crossed = any(folder != label and label in classes for folder, label in found)
        # A few lines of prose may begin with a file's name.
        is_full = 2 * len(found) >= sum(name in folders for name in folder_of.values())
        # One value for all, such as an author, is no label where the folders have real names.
        is_other = not is_renaming if len(labels) != 1 else are_parts and labels != folders
        if is_full and (is_other or (is_crossed and not all(map(str.isdigit, labels)))):
            return table
    return None


def _nearest(tables: Iterable[Path]) -> list[Path]:
    return sorted(tables, key=lambda table: (len(table.parts), table))[:_MOST_READ]


def _rows(table: Path) -> ClassFiles | None:
    """Returns no rows for a file that is no list of labels, and None if that is unclear."""
    try:
        cells, nearby = rows_of(table), NearbyFiles(table, table.parent)
    except InputError:
        return None if table.suffix.lower() in _TABLE_SUFFIXES else []
    if cells and "probability" in cells[0][1]:  # the answers of `aspil predict` are no labels
        return []
    try:
        with silenced():
            rows = named_cells(cells, table, Chosen(), nearby.has)
            return [
                (file, class_name(label))
                for row, files in zip(rows, nearby.candidates(rows), strict=True)
                for file in files
                for label in filter(None, row.labels)
            ]
    except UnclearLabelsError:
        return None
    except InputError:
        return []
