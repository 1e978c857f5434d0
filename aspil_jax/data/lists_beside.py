"""Notices when a folder's labels lie in a list inside it, and not in the names of its folders."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from aspil_jax.data.folders import ClassFiles
from aspil_jax.data.image_lists import Listed, listed_images
from aspil_jax.data.list_columns import UnclearLabelsError
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, silenced

_MOST_READ = 10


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
        found = [(folder_of.get(os.path.abspath(row.file)), row.class_name) for row in rows]
        found = [pair for pair in found if pair[0]]
        folders, labels = {folder for folder, _ in found}, {label for _, label in found}
        is_renaming = len(set(found)) == len(folders) == len(labels)
        is_crossed = any(folder != label and label in classes for folder, label in found)
        # A few lines of prose may begin with a file's name.
        is_full = 2 * len(found) >= sum(name in folders for name in folder_of.values())
        if is_full and (not is_renaming or (is_crossed and not all(map(str.isdigit, labels)))):
            return table
    return None


def _nearest(tables: Iterable[Path]) -> list[Path]:
    return sorted(tables, key=lambda table: (len(table.parts), table))[:_MOST_READ]


def _rows(table: Path) -> list[Listed] | None:
    """Returns no rows for a file that is no list, and None for one with unclear labels."""
    try:
        with silenced():
            return listed_images(table, table.parent)
    except UnclearLabelsError:
        return None
    except InputError:
        return []
