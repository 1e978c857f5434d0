"""Works out which known images a user has moved, and which classes have moved whole."""

import collections
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.filed_images import holds
from aspil_jax.data.known_images import Entry, Origin, Use
from aspil_jax.data.pixels import Reading
from aspil_jax.errors import InputError
from aspil_jax.photos.given import Given
from aspil_jax.system.terminal import bulleted

_MOST_NAMED = 20

Renaming = dict[str | None, str | None]
Filings = Mapping[str | None, Given]  # one image's copy under each class; None is a forgotten one


class Whereabouts(NamedTuple):
    """What a call can tell about the files that the model was taught from."""

    folder: Path | None  # the one that it was given, if its labels come from folders
    paths: Collection[str]  # of its files
    reading: Reading

    def has_left(self, origin: Origin) -> bool:
        """Returns whether the image lay in the given folder, and is gone from its place there."""
        was_here = self.folder and origin.path and Path(origin.path).is_relative_to(self.folder)
        return bool(was_here) and not os.path.exists(origin.path)

    def lies_elsewhere_too(self, origin: Origin) -> bool:
        """Returns whether the image is still in its old file, which this call was not given."""
        return origin.path not in self.paths and holds(origin.path, origin.digest, self.reading)


class Placement(NamedTuple):
    entry: Entry
    given: Given
    name: str | None  # of the class that it is now filed under
    has_stayed: bool = False  # a forgotten image's file lies in its old place too


def placements_of(
    entries: Sequence[Entry], filings: Filings, whereabouts: Whereabouts, is_literal: bool
) -> list[Placement] | None:
    """Returns where one image's entries are now filed, or None if that is unclear.

    A filing that has an entry is no move, even an `IGNORED` one: that file was there before. The
    exceptions are a call whose labels are `is_literal`, and an image whose own file has left.
    """
    counted = [entry for entry in entries if entry.use != Use.IGNORED]
    staying = [Placement(e, filings[e.name], e.name) for e in counted if e.name in filings]
    fresh = filings.keys() - {entry.name for entry in entries}
    if any(one.entry.use.is_live for one in staying):
        return None if fresh - {None} else staying
    if (
        not fresh
        and counted[0].use.is_live
        and (is_literal or whereabouts.has_left(counted[0].origin))
    ):
        fresh = set(filings)
    if not fresh or (counted[0].use, counted[0].name) == (Use.REMOVED, None):
        return staying
    if len(fresh := fresh - {None} or fresh) > 1:
        return None
    return [
        Placement(entry, filings[name], name, bool(staying)) for entry in counted for name in fresh
    ]


def require_none_unclear(unclear: Sequence[Filings]) -> None:
    if unclear:
        lines = [" = ".join(one.filed.placed.path for one in f.values()) for f in unclear]
        if len(lines) > _MOST_NAMED:
            lines[_MOST_NAMED:] = [f"and {len(lines) - _MOST_NAMED:,} more"]
        raise InputError(
            "These known images now lie under two classes, so it is unclear whether they have "
            f"moved. Keep each under one.{bulleted(lines)}"
        )


def heirs(placements: Sequence[Placement]) -> Renaming:
    """Returns, for each class, the one under which most of its given training images now lie."""
    targets: dict[str | None, list[str | None]] = collections.defaultdict(list)
    for one in placements:
        if _is_taught(one.entry):
            targets[one.entry.name].append(one.name)
    counted = {name: collections.Counter(sorted(found, key=str)) for name, found in targets.items()}
    return {name: counts.most_common(1)[0][0] for name, counts in counted.items()}


def whole_moves(
    placements: Sequence[Placement],
    unseen: Sequence[Entry],
    is_sure: Callable[[str | None], bool],
    growing: Collection[str],
    whereabouts: Whereabouts,
) -> Renaming:
    """Returns the new name of each class whose training images have all moved.

    `unseen` are the entries that the call has not met, and `growing` classes get new images. Unless
    the new name `is_sure`, this raises if the images may be copies, so that no class is lost.
    """
    stayed = [one.entry for one in placements if one.name == one.entry.name]
    remaining = {entry.name for entry in (*unseen, *stayed) if _is_taught(entry)}
    examples = {one.entry.name: one for one in placements if _is_taught(one.entry)}
    new_names: Renaming = {}
    for name, target in heirs(placements).items():
        if name is None or name in remaining:
            continue
        new_names[name], (entry, given, *_) = target, examples[name]
        is_plain = target not in growing or (stayed and whereabouts.has_left(entry.origin))
        if not is_sure(target) and (not is_plain or whereabouts.lies_elsewhere_too(entry.origin)):
            raise InputError(
                f"Every image of {name!r} has come again under another class, as "
                f"{given.filed.placed.path} has. If they are one class, say so with "
                "`aspil rename` or `aspil merge`, and repeat this. If not, remove the copies."
            )
    return new_names


def _is_taught(entry: Entry) -> bool:
    return entry.use.is_live and entry.use != Use.VALIDATION
