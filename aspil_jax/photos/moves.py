"""Works out which known images a user has moved, and which classes have moved whole."""

import collections
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.known_images import Entry, Origin, Use
from aspil_jax.errors import InputError
from aspil_jax.photos.given import Given
from aspil_jax.system.terminal import bulleted

_MOST_NAMED = 20

Filings = Mapping[str | None, Given]  # one image's copy under each class; None is a forgotten one


class Whereabouts(NamedTuple):
    """What a call can tell about the files that the model was taught from."""

    root: Path | None  # the folder that it was given
    is_complete: bool  # it stands for all of the model's images
    is_still_there: Callable[[Origin], bool]  # in a file that it was not given

    def has_left(self, origin: Origin) -> bool:
        """Returns whether the image lay in the given folder, and is gone from its place there."""
        was_here = bool(self.root and origin.path and Path(origin.path).is_relative_to(self.root))
        return self.is_complete or (was_here and not os.path.exists(origin.path))


class Placement(NamedTuple):
    entry: Entry
    given: Given
    name: str | None  # of the class that it is now filed under
    has_stayed: bool = False  # a forgotten image's file lies in its old place too


def placements_of(
    entries: Sequence[Entry], filings: Filings, whereabouts: Whereabouts
) -> list[Placement] | None:
    """Returns where one image's entries are now filed, or None if that is unclear."""
    own = [entry for entry in entries if entry.use != Use.IGNORED]
    staying = [Placement(e, filings[e.name], e.name) for e in own if e.name in filings]
    fresh = filings.keys() - {entry.name for entry in entries}
    if any(one.entry.use.is_live for one in staying):
        return None if fresh - {None} else staying
    if not fresh and not staying and whereabouts.has_left(own[0].origin):
        fresh = set(filings)
    if not fresh or (own[0].use, own[0].name) == (Use.REMOVED, None):
        return staying
    if len(fresh := fresh - {None} or fresh) > 1:
        return None
    return [Placement(entry, filings[name], name, bool(staying)) for entry in own for name in fresh]


def require_none_unclear(unclear: Sequence[Filings]) -> None:
    if unclear:
        lines = [" = ".join(one.filed.placed.path for one in f.values()) for f in unclear]
        lines[_MOST_NAMED:] = [f"and {len(lines) - _MOST_NAMED:,} more"] * (
            len(lines) > _MOST_NAMED
        )
        raise InputError(
            "These known images now lie under two classes, so it is unclear whether they have "
            f"moved. Keep each under one.{bulleted(lines)}"
        )


def whole_moves(
    entries: Sequence[Entry],
    placements: Sequence[Placement],
    new_images: Mapping[str, int],
    whereabouts: Whereabouts,
) -> dict[str, str | None]:
    """Returns the new name of each class whose training images have all moved.

    Raises if that may as well be a copy of them, which would drop a class that the user wants.
    """
    sizes = collections.Counter(entry.name for entry in entries if _is_taught(entry))
    moves = collections.defaultdict(list)
    for one in placements:
        if _is_taught(one.entry) and one.name != one.entry.name:
            moves[str(one.entry.name)].append(one)
    has_others = any(one.name == one.entry.name for one in placements)
    new_names = {}
    for name, moved in moves.items():
        if len(moved) < sizes[name]:
            continue
        targets = collections.Counter(one.name for one in moved)
        new_names[name] = target = max(sorted(targets, key=str), key=targets.__getitem__)
        first = moved[0].entry.origin
        is_plain = new_images.get(str(target), 0) < len(moved) or (
            has_others and whereabouts.has_left(first)
        )
        if not whereabouts.is_complete and (not is_plain or whereabouts.is_still_there(first)):
            raise InputError(
                f"Every image of {name!r} has come again under another class, as "
                f"{moved[0].given.filed.placed.path} has. If they are one class, say so with "
                "`aspil rename` or `aspil merge`, and repeat this. If not, remove the copies."
            )
    return new_names


def _is_taught(entry: Entry) -> bool:
    return entry.use.is_live and entry.use != Use.VALIDATION
