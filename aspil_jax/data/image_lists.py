"""A file that lists images with their labels."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.class_names import means_unlabelled
from aspil_jax.data.list_columns import Chosen, named_cells
from aspil_jax.data.list_files import NearbyFiles
from aspil_jax.data.list_formats import ADVICE, rows_of
from aspil_jax.data.list_labels import label_names
from aspil_jax.data.splits import SCORING_ROLES, Splits, role_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import note, plural

_NO_CHOICE = Chosen()


class Listed(NamedTuple):
    file: Path
    class_name: str
    split: str  # as written; empty if the list has no such column
    group: str  # likewise
    line: int


def listed_splits(table: Path, known: Collection[str], is_plain: bool, chosen: Chosen) -> Splits:
    """Returns a user's list by split. Its paths are relative to its own folder."""
    by_role: dict[str, list[tuple[Path, str]]] = {}
    listed = listed_images(table, table.parent, known, is_plain, chosen)
    for file, name, split, _, line in listed:
        if not (role := role_of(split) if split else "train"):
            raise InputError(
                f"{table}, line {line}: the split is {split!r}, not train, val or test."
            )
        if means_unlabelled(name) and not is_plain and name not in known:
            role = "unlabelled"
        by_role.setdefault(role, []).append((file, name))
    scored_on = next((role for role in SCORING_ROLES if role in by_role), "validation")
    for role in sorted(by_role.keys() - {"train", scored_on}):
        note(f"Not using the {plural(len(by_role[role]), role + ' image')} of {table}.")
    groups = {str(one.file): one.group for one in listed if one.group}
    return Splits(by_role.get("train", []), by_role.get(scored_on, []), scored_on, groups)


def listed_images(
    table: Path,
    folder: Path,
    known: Collection[str] = (),
    is_plain: bool = False,
    chosen: Chosen = _NO_CHOICE,
) -> list[Listed]:
    """Returns the list's rows, with their files in or under `folder`."""
    nearby = NearbyFiles(table, folder)
    rows = named_cells(rows_of(table), table, chosen, nearby.has)
    for line, path, labels, *_ in rows:
        if not path or "" in labels:
            raise InputError(f"{table}, line {line}: it gives no path and label. {ADVICE}")
        if "\n" in path + "".join(labels):
            raise InputError(f"{table}, line {line}: a cell spans several lines. Check its quotes.")
    names = label_names(rows, table, set(known), is_plain)
    return [
        Listed(file, name, row.split, row.group, row.line)
        for file, name, row in zip(nearby.of(rows), names, rows, strict=True)
    ]
