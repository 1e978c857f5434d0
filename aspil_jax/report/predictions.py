"""Predictions as a table, CSV or JSON, written as they come."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from aspil_jax.report.tables import text_cell
from aspil_jax.system.terminal import columns, padded, printable


class Prediction(NamedTuple):
    path: str
    ranking: list[tuple[str, float]]  # label and probability, likeliest first
    is_unknown: bool = False


def _table(predictions: Iterable[Prediction], class_names: Sequence[str], top_k: int) -> None:
    width = max(columns(printable(name)) for name in class_names)
    for path, ranking, is_unknown in predictions:
        cells = [f"{padded(printable(label), width)} {chance:6.1%}" for label, chance in ranking]
        cells = [padded("unknown", columns("  ".join(cells)))] if is_unknown else cells
        print(*cells, printable(path), sep="  ")


def _csv(predictions: Iterable[Prediction], class_names: Sequence[str], top_k: int) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    suffixes = ["", *(f"_{place}" for place in range(2, top_k + 1))]
    writer.writerow(
        ["path", *(name + end for end in suffixes for name in ("label", "probability"))]
    )
    for path, ranking, is_unknown in predictions:
        cells = [cell for label, chance in ranking for cell in (text_cell(label), f"{chance:.6f}")]
        writer.writerow([text_cell(path), "" if is_unknown else cells[0], *cells[1:]])


def _json(predictions: Iterable[Prediction], class_names: Sequence[str], top_k: int) -> None:
    print("[", end="")
    try:
        for number, (path, ranking, is_unknown) in enumerate(predictions):
            likeliest = [{"label": label, "probability": chance} for label, chance in ranking]
            entry = {"path": path, **likeliest[0], "top_k": likeliest}
            entry |= {"label": None} if is_unknown else {}
            print("," if number else "", json.dumps(entry), sep="\n  ", end="")
    finally:  # what came before an error is still a whole document
        print("\n]")


WRITERS: dict[str, Callable[[Iterable[Prediction], Sequence[str], int], None]] = {
    "table": _table,
    "csv": _csv,
    "json": _json,
}
