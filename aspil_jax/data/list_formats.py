"""Divides a list of images into cells: CSV, JSON, JSON Lines, or lines of a path and a label."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

from aspil_jax.data.folders import is_named_like_an_image
from aspil_jax.data.splits import is_split_name
from aspil_jax.data.text_lists import lines_of
from aspil_jax.errors import InputError

ADVICE = "A list has the header path,label and then a line for each image."
TOP = 50  # a title and a header lie within this many rows

_DELIMITERS = ",;\t|"
_RECORD_START = re.compile(r"[^\s,\[\]]")

NumberedLines = list[tuple[int, list[str]]]  # each with its line number


def rows_of(table: Path) -> NumberedLines:
    """Returns the rows that are not blank. The keys of JSON records come first, as a header."""
    try:
        lines = lines_of(table.read_bytes(), table)
    except OSError as error:
        raise InputError(f"Cannot read {table}: {error.strerror}.") from error
    if table.suffix.lower() in (".json", ".jsonl") or re.match(
        r'\s*(\{\s*"|\[\s*\{)', "".join(lines[:TOP])
    ):
        return _from_json("\n".join(lines), table)
    top = [line for line in lines if line.strip()][:TOP]
    fits = {mark: _fit(_divided(top, mark, table)) for mark in (*_DELIMITERS, " ")}
    return _divided(lines, max(fits, key=fits.__getitem__), table)


def _fit(rows: NumberedLines) -> tuple[int, bool]:
    divided = [cells for _, cells in rows if len(cells) > 1]
    with_images = sum(any(map(is_named_like_an_image, cells)) for cells in divided)
    return with_images, 2 * len(divided) > len(rows)


def _divided(lines: Sequence[str], delimiter: str, table: Path) -> NumberedLines:
    if delimiter == " ":
        return _divided_at_spaces(lines)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{table}, line {reader.line_num}: {error}. {ADVICE}") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _divided_at_spaces(lines: Sequence[str]) -> NumberedLines:
    """A path may hold spaces, and so may a label unless numbers or split names line up in it."""
    rows = []
    for number, line in enumerate(lines, 1):
        if words := list(re.finditer(r'"[^"]*"|\S+', line)):
            texts = [word[0].strip('"') for word in words]
            last = next((n for n, text in enumerate(texts) if is_named_like_an_image(text)), 0)
            rows.append(
                (number, [line[: words[last].end()].strip().strip('"'), *texts[last + 1 :]])
            )
    below = [cells[1:] for _, cells in rows[1:]]
    if len(set(map(len, below))) == 1 and any(
        all(word.isdigit() or is_split_name(word) for word in set(column))
        for column in zip(*below, strict=True)
    ):
        return rows
    return [(number, [path, " ".join(rest)] if rest else [path]) for number, (path, *rest) in rows]


def _from_json(text: str, table: Path) -> NumberedLines:
    """Reads the records one by one, in an array or not, so that each has its line number."""
    records, decoder, line, start, end = [], json.JSONDecoder(), 1, 0, 0
    while found := _RECORD_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            fault = f"it is not valid JSON ({error.msg})"
            raise InputError(f"{table}, line {error.lineno}: {fault}.") from error
        if not isinstance(record, dict):
            raise InputError(f'{table}, line {line}: it is not like {{"path": ..., "label": ...}}.')
        if record and all(map(is_named_like_an_image, record)):
            records += [(line, {"path": path, "label": record[path]}) for path in record]
        else:
            records.append((line, record))
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    return [(0, keys), *((n, [_text(record.get(key)) for key in keys]) for n, record in records)]


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)
