"""Turns a list's label cells into class names, and refuses those that are not one name."""

import contextlib
import json
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path

from aspil_jax.data.class_names import class_name
from aspil_jax.data.list_columns import ListRow
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, plural

# What pandas, R, databases and spreadsheets write for no value. "none" and "Na" are names.
_MISSING = re.compile(
    r"-?(nan|NaN|NAN|inf|Inf)|NA|NaT|None|undefined|\\N|#N[/.]?[A-Z]"
    r"|(?i:null|#?n/a|n\.a\.?|<na>|#\S+[!?])"
)
_DASH = re.compile(r"[-\u2013\u2014?.]+")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-][0-9]{1,2})?")
_COLLECTION = re.compile(r"""\[.*\]|\{.*\}|\((['"].*|[\d, ]*,[\d, ]*)?\)""")
_MOST_SHOWN = 10
_FEWEST_MEASUREMENTS = 10


def label_names(
    rows: Sequence[ListRow], table: Path, known: Collection[str], is_plain: bool
) -> list[str]:
    """Returns each row's class. A `known` name stands as it is, and with `is_plain` all do."""
    cells = {cell: class_name(cell) for row in rows for cell in row.labels}
    new = (
        {} if is_plain else {c: _unwrapped(name) for c, name in cells.items() if name not in known}
    )
    numbers = {cell: Decimal(name) for cell, name in new.items() if _NUMBER.fullmatch(name)}
    has_decimals = any("." in name for name in filter(_NUMBER.fullmatch, known))
    are_whole = all(number == int(number) for number in numbers.values())
    if are_whole and not has_decimals:
        # pandas writes 3 as 3.0 once its column has had a gap.
        rewritten = (c for c in numbers if re.search(r"\.(?!000$)", new[c]))  # 1.000 may be 1000
        new |= {c: str(int(numbers[c])) for c in rewritten if not _is_rounded(new[c])}
    names = cells | new
    doubts = _doubts(set(new.values()).difference(known), {*names.values(), *known})
    if not are_whole and len(numbers) > max(_FEWEST_MEASUREMENTS, len(rows) / 2):
        doubts |= {names[cell]: "is a measurement, since few lines share one" for cell in numbers}
    faults = []
    for line, _, labels, *_ in rows:
        if len(labels) != 1:
            faults.append(f"line {line}: {' and '.join(labels) or 'no class'} marked")
        elif doubt := doubts.get(names[labels[0]]):
            faults.append(f"line {line}: {labels[0]!r} {doubt}")
    if faults:
        plain = " If these are names, add --config.data.layout=plain." * bool(doubts)
        raise InputError(
            f"{table} has {plural(len(faults), 'line')} without one class name. Correct or remove "
            f"each.{plain}{bulleted(faults[:_MOST_SHOWN] + ['...'] * (len(faults) > _MOST_SHOWN))}"
        )
    return [names[row.labels[0]] for row in rows]


def _unwrapped(cell: str) -> str:
    """Returns the name in `["cat"]` or `['cat']`, or in a spreadsheet's `="007"`."""
    with contextlib.suppress(ValueError):
        match json.loads(cell) if cell.startswith("[") else None:
            case [str() | int() | float() as only] if only != "":
                return class_name(only)
    inner = re.fullmatch(r"""\['([^']+)'\]|="([^"]+)\"""", cell)
    return inner[1] or inner[2] if inner else cell


def _is_rounded(name: str) -> bool:
    return bool(_NUMBER.fullmatch(name)) and int(Decimal(name).as_tuple().exponent) > 0


def _doubts(new: set[str], every: set[str]) -> dict[str, str]:
    """Returns what is wrong with each of the `new` names that is not one class among `every`."""
    spellings: dict[Decimal, set[str]] = {}
    for name in filter(_NUMBER.fullmatch, every):
        spellings.setdefault(Decimal(name), set()).add(name)
    has_signs = any(not re.search(r"\w", name) and not _DASH.fullmatch(name) for name in every)
    doubts = {}
    for name in new:
        is_gap = name == "-1" and "0" in every and "-2" not in every
        if is_gap or _MISSING.fullmatch(name) or (_DASH.fullmatch(name) and not has_signs):
            doubts[name] = "stands for no label"
        elif _is_rounded(name):
            doubts[name] = "is a number that a spreadsheet has rounded"
        elif _NUMBER.fullmatch(name) and (others := spellings[Decimal(name)] - {name}):
            doubts[name] = f"is the same number as {min(others)!r}"
        elif re.fullmatch(r"\d+([,\s]+\d+)+", name):
            doubts[name] = "is several labels, or a number that a spreadsheet has rewritten"
        elif _COLLECTION.fullmatch(name) or _is_several(name, every):
            doubts[name] = "is not one label"
    return doubts


def _is_several(name: str, every: set[str]) -> bool:
    """Names hold commas and spaces too, so those divide labels only if the parts are labels."""
    listed, joined = re.split(r"\s*,\s*", name), re.split(r"\s+and\s+|[\s/+&]+", name)
    return (
        bool(re.search(r"\w\s*[;|]\s*\w", name))
        or (len(listed) > 1 and not every.isdisjoint(listed))
        or (len(joined) > 1 and every.issuperset(joined))
    )
