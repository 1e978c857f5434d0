"""Works out which columns of a list hold the paths, labels, splits and groups."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import is_named_like_an_image
from aspil_jax.data.list_formats import ADVICE, TOP, NumberedLines
from aspil_jax.data.masks import is_named_like_a_mask
from aspil_jax.data.splits import is_split_name
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import note, printable

_HEADINGS = {  # each column's, by preference
    "path": ("(file|image|img|photo)?paths?", "(file|image|img|photo|picture)(file)?(name|id)?s?"),
    "label": (
        *("(label|class|category)name", "labels?", "class", "category", "target|species"),
        "classes|choice|(label|class|category)(id|idx|index)",
    ),
    "split": ("(data)?split|is(valid|val|test|train)", "set|subset|usage|partition|phase"),
    "group": ("group(id|name|s)?",),
}
_SET = re.compile(r"(?i)1([.,]0+)?(e\+0+)?|true")
_UNSET = re.compile(r"(?i)0([.,]0+)?(e\+0+)?|false|")
_OF_ROW_NUMBERS = ("", "id", "index", "unnamed0")
_OF_FOLDS = ("fold", "kfold")
_FEW_ROWS = 5  # more cells than this that all differ are ids or captions


class Chosen(NamedTuple):
    """The columns that a user has asked for, by heading or by number from 1."""

    path: str = ""
    label: str = ""


class UnclearLabelsError(InputError):
    """A list names images, but it is unclear which cells are their labels."""


class ListRow(NamedTuple):
    line: int
    path: str
    labels: list[str]  # one cell, or the headings of the one-hot columns that are set
    split: str
    group: str


def named_cells(
    rows: NumberedLines, table: Path, chosen: Chosen, is_id: Callable[[str], bool]
) -> list[ListRow]:
    """Returns the rows below the header. `is_id` says whether a cell is the stem of an image."""
    header, rows = _header_and_rest(rows, is_id)
    if not rows:
        raise InputError(f"{table} ends before its first image. {ADVICE}")
    grid = _Grid(table, header, rows)
    path, labels = grid.chosen(chosen.path, "path")[:1], grid.chosen(chosen.label, "label")
    group = grid.take(grid.headed("group")[:1])
    path = path or grid.take(grid.path(is_id))
    split = grid.take(grid.split())
    labels = labels or grid.labels()
    used = {"path": path, "label": labels, "split": split, "group": group}
    told = (f"{kind} from {grid.titles(places)}" for kind, places in used.items() if places)
    note(f"Reading {table}: {', '.join(told)}.")
    if split and (marked := re.fullmatch("is(.+)", _plain(grid.header[split[0]]))):  # as in fastai
        others = "test" if marked[1] == "train" else "train"
        grid.columns[split[0]] = [
            marked[1] if _SET.fullmatch(cell) else others if _UNSET.fullmatch(cell) else cell
            for cell in grid.columns[split[0]]
        ]
    for line, cells in rows:
        if header and any(extra := cells[len(header) :]):
            raise UnclearLabelsError(
                f"{table}, line {line}: {max(extra)!r} has no heading. Give an image one label, "
                "in quotes if it holds a comma."
            )
    paths, splits, groups = (
        grid.columns[places[0]] if places else [""] * len(rows) for places in (path, split, group)
    )
    lines = (line for line, _ in rows)
    return list(map(ListRow, lines, paths, grid.label_cells(labels), splits, groups))


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", class_name(heading).casefold())


def _is_yes_or_no(cell: str) -> bool:
    return bool(_SET.fullmatch(cell) or _UNSET.fullmatch(cell))


def _known_headings(cells: list[str]) -> int:
    return sum(
        any(re.fullmatch("|".join(patterns), _plain(cell)) for cell in cells)
        for patterns in _HEADINGS.values()
    )


def _header_and_rest(
    rows: NumberedLines, is_id: Callable[[str], bool]
) -> tuple[list[str], NumberedLines]:
    """The header is the row above the first image that is most like one. A title may lie above."""
    top = [cells for _, cells in rows[:TOP]]
    images = [n for n, cells in enumerate(top) if any(map(is_named_like_an_image, cells))]
    ids = (n for n, cells in enumerate(top) if any(map(is_id, cells)) > _known_headings(cells))
    above = range(images[0] if images else next(ids, len(top)))

    def is_an_entry(n: int) -> bool:  # an id whose file is missing, told by its label's repeats
        rest = (cells for cells in top[above.stop :] if cells != top[n])
        return any(a and a == b for cells in rest for a, b in zip(top[n], cells, strict=False))

    likeness = {n: (_known_headings(top[n]), sum(map(bool, top[n]))) for n in above}
    likely = [n for n in above if sum(likeness[n]) > 1 and (likeness[n][0] or not is_an_entry(n))]
    # Where no file was found, any row may seem a header, and the first is the likeliest.
    best = max(likely[:: -1 if above.stop < len(top) else 1], key=likeness.__getitem__, default=-1)
    if best < 0:
        return [], rows[len(above) if images else 0 :]
    return top[best], [row for row in rows[best + 1 :] if row[1] != top[best]]


class _Grid:
    """A list's columns. Each choice is a list of places, and is made among those not yet taken."""

    def __init__(self, table: Path, header: list[str], rows: NumberedLines) -> None:
        width = len(header) or max(len(cells) for _, cells in rows)
        self.header = header or [""] * width
        self.columns = [[row[n] if n < len(row) else "" for _, row in rows] for n in range(width)]
        self._table, self._free = table, [n for n in range(width) if self._is_there(n)]
        self._lines = [line for line, _ in rows]

    def _is_there(self, place: int) -> bool:
        return bool(self.header[place] or any(self.columns[place]))

    def take(self, places: list[int]) -> list[int]:
        self._free = [place for place in self._free if place not in places]
        return places

    def titles(self, places: Iterable[int]) -> str:
        return printable(", ".join(self.header[n] or f"column {n + 1}" for n in places))

    def chosen(self, given: str, kind: str) -> list[int]:
        """Takes the column that a user has named, or several with commas between them."""
        places = []
        for name in [given] if given in self.header else given.split(","):
            every = range(len(self.header))
            found = (
                [n for n in every if self.header[n] == name]
                or [n for n in every if _plain(self.header[n]) == _plain(name)]
                or [n for n in every if str(n + 1) == name.strip()]
            )
            if given and len(found) != 1:
                how_many = "more than one" if found else "no"
                raise InputError(
                    f"{self._table} has {how_many} column {name!r}. {self._offer(kind)}"
                )
            places += found
        return self.take(places) if given else []

    def headed(self, kind: str, among: list[int] | None = None) -> list[int]:
        for pattern in _HEADINGS[kind]:
            places = self._free if among is None else among
            if found := [n for n in places if re.fullmatch(pattern, _plain(self.header[n]))]:
                return found
        return []

    def path(self, is_id: Callable[[str], bool]) -> list[int]:
        def is_file(cell: str) -> bool:
            return is_named_like_an_image(cell) and "://" not in cell

        free = [n for n in self._free if not is_named_like_a_mask(self.header[n])]
        tops = {n: self.columns[n][:TOP] for n in free if n not in self.headed("label")}
        files = [n for n, top in tops.items() if any(map(is_file, top))]
        if not (found := self.headed("path", files or free)[:1] or files):
            found = [n for n, top in tops.items() if 2 * sum(map(is_id, set(top))) > len(top)]
            found = [n for n in found if self.header[n]] or found  # not the row numbers of pandas
        if len(found) == 1:
            return found
        fault = (
            " has no column of image paths, such as cats/1.jpg, or of the names of files near it"
        )
        fault = ": cannot tell which column is the path" if found else fault
        raise InputError(f"{self._table}{fault}. {self._offer('path')}")

    def split(self) -> list[int]:
        others = [n for n in self._free if n not in self.headed("label")]
        found = [n for n in others if all(map(is_split_name, set(self.columns[n])))]
        if len(found) > 1 and not self.headed("split"):
            raise InputError(f"{self._table}: cannot tell which column is the split. {ADVICE}")
        return (self.headed("split") or found)[:1]

    def labels(self) -> list[int]:
        """Returns the column of labels, or the one-hot columns."""
        filled = [n for n in self._free if any(self.columns[n])]
        flags = [n for n in filled if self.header[n] and self._is_flag(n)]
        found = self.headed("label") or [n for n in filled if n in flags or self._may_be_labels(n)]
        if len(flags) > 1 and set(found) <= set(flags):  # a class may well be called "target"
            counts = list(map(len, self._marked(flags)))
            if counts.count(1) > 0.75 * len(counts) or not self.headed("label"):
                return flags
            found = flags if len(flags) > 2 and _plain(self.header[found[0]]) != "label" else found
        if len(found) == 1 and (self.headed("label") or not self._never_repeats(found[0])):
            return found
        error = UnclearLabelsError if filled else InputError
        offer = self._offer("label") + " One-hot columns go together, as in a,b,c." * (
            len(flags) > 1
        )
        raise error(f"{self._table}: cannot tell which column is the label. {offer}")

    def label_cells(self, places: list[int]) -> list[list[str]]:
        if len(places) == 1:
            return [[cell] for cell in self.columns[places[0]]]
        for place in places:
            for line, cell in zip(self._lines, self.columns[place], strict=True):
                if not (self.header[place] and _is_yes_or_no(cell)):
                    raise UnclearLabelsError(
                        f"{self._table}, line {line}: {self.titles([place])} has {cell!r}. A "
                        "one-hot column has its class as its heading, and 0 or 1 in each cell."
                    )
        return self._marked(places)

    def _marked(self, places: list[int]) -> list[list[str]]:
        return [
            [self.header[n] for n in places if _SET.fullmatch(self.columns[n][row])]
            for row in range(len(self._lines))
        ]

    def _is_flag(self, place: int) -> bool:
        """A few faulty cells do not hide a one-hot column, so that they can be named."""
        counts = Counter(filter(None, self.columns[place]))
        return sum(counts[cell] for cell in filter(_is_yes_or_no, counts)) > 0.75 * counts.total()

    def _may_be_labels(self, place: int) -> bool:
        """Returns False for the rows' own numbers, folds, and remarks, which are mostly blank."""
        cells, heading = self.columns[place], _plain(self.header[place])
        is_an_id = heading in _OF_ROW_NUMBERS and self._never_repeats(place)
        return 2 * cells.count("") < len(cells) and not is_an_id and heading not in _OF_FOLDS

    def _never_repeats(self, place: int) -> bool:
        return len(set(self.columns[place])) == len(self._lines) > _FEW_ROWS

    def _offer(self, kind: str) -> str:
        columns = self.titles(filter(self._is_there, range(len(self.header))))
        return f"Its columns are: {columns}. Give --{kind}_column a heading or a number."
