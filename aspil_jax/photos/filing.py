"""Compares how a call's images are filed with what a model knows, and lists what must change.

A file keeps the label that edits have given it until the user moves it to another class.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aspil_jax.data.known_images import Entry, Origin, Use
from aspil_jax.photos.given import Given, by_digest
from aspil_jax.photos.moves import (
    Filings,
    Placement,
    Whereabouts,
    placements_of,
    require_none_unclear,
    whole_moves,
)


class Incoming(NamedTuple):
    given: Given
    name: str  # of its class
    was_known: bool = False


class Rules(NamedTuple):
    can_unlearn: bool  # a head in closed form can, and a trained network cannot
    sync: bool = False
    ignore_edits: bool = False


@dataclasses.dataclass
class Filing:
    """The changes. Only `kept`, `leaving` and the keys of `new_names` have the old class names."""

    meant: Mapping[str, str | None]  # the class that each given name stands for
    reversed: Sequence[str] = ()  # names that no longer follow an earlier edit
    kept: list[Entry] = dataclasses.field(default_factory=list)
    leaving: list[Entry] = dataclasses.field(default_factory=list)  # their images leave the model
    new_names: dict[str, str | None] = dataclasses.field(default_factory=dict)
    incoming: list[Incoming] = dataclasses.field(default_factory=list)
    passed_over: list[Entry] = dataclasses.field(default_factory=list)  # to record, and not learn
    moved: list[Placement] = dataclasses.field(default_factory=list)
    forgotten: list[Given] = dataclasses.field(default_factory=list)  # skipped for that reason
    unscored: int = 0  # validation images that the model has trained on
    repeated: int = 0
    removed: int = 0  # by `sync`
    has_new_groups: bool = False

    @property
    def trained_classes(self) -> set[str]:
        return {one.name for one in self.incoming if _is_for_training(one.given)}


def filing_of(
    entries: Sequence[Entry],
    given: Sequence[Given],
    meant: Mapping[str, str | None],
    whereabouts: Whereabouts,
    rules: Rules,
) -> Filing:
    """Returns the changes."""
    filing, known = Filing(meant), collections.defaultdict(list)
    for entry in entries:
        known[entry.origin.digest].append(entry)
    placements, unknown, unclear = [], [], []
    for digest, copies in by_digest(given).items():
        # Of two copies in one class, the training image counts.
        filings = {meant[c.filed.name]: c for c in sorted(copies, key=_is_for_training)}
        own = [
            e
            for e in known.pop(digest, [])
            if e.use.is_live or not rules.ignore_edits or e.use == Use.IGNORED
        ]
        if all(entry.use == Use.IGNORED for entry in own):
            unknown.append(filings)
        elif (placed := placements_of(own, filings, whereabouts)) is None:
            unclear.append(filings)
        else:
            placements += placed
            own = [entry for entry in own if entry not in [one.entry for one in placed]]
            is_moved = any(one.name != one.entry.name for one in placed)
            known[digest] = [e for e in own if not is_moved or e.name != placed[0].name]
            filing.forgotten += copies[:1] * (not placed and not any(e.use.is_live for e in own))
    require_none_unclear(unclear)
    for entry in (entry for others in known.values() for entry in others):
        is_gone = rules.sync and entry.use.is_live
        (filing.leaving if is_gone else filing.kept).append(entry)
        filing.removed += is_gone
    _add_unknown(filing, unknown, {one.name for one in placements if one.entry.use.is_live})
    counts = collections.Counter(one.name for one in filing.incoming)
    sure = whereabouts._replace(is_complete=rules.sync or rules.ignore_edits)
    filing.new_names = whole_moves(entries, placements, counts, sure)
    validated = {one.name for one in filing.incoming if one.given.filed.is_validation}
    for one in placements:
        _place(filing, one, validated, whereabouts, rules)
    return filing


def _is_for_training(one: Given) -> bool:
    return not one.filed.is_validation


def _add_unknown(filing: Filing, unknown: Sequence[Filings], filled: set[str | None]) -> None:
    """An image under two classes is learned only under one that has no other."""
    for filings in unknown:
        if len(names := filings.keys() - {None}) == 1 and _is_for_training(
            filings[min(names, key=str)]
        ):
            filled |= names
    for filings in unknown:
        classes = {name: one for name, one in filings.items() if name is not None}
        chosen = [n for n, one in classes.items() if n not in filled and _is_for_training(one)]
        chosen = chosen if len(classes) > 1 else list(classes)
        filing.incoming += [Incoming(classes[name], name) for name in chosen]
        filing.forgotten += [] if classes else [filings[None]]
        for name in classes.keys() - chosen if chosen else ():
            digest = classes[name].filed.origin.digest
            filing.passed_over.append(Entry(Origin(digest), name, Use.IGNORED))


def _place(
    filing: Filing, one: Placement, validated: set[str], whereabouts: Whereabouts, rules: Rules
) -> None:
    entry, given, name, _ = one
    new_name = filing.new_names.get(entry.name, entry.name) if entry.name else None
    if entry.use.is_live and name != entry.name:
        filing.moved.append(one)
    if name == new_name and not entry.use.is_live:
        filing.kept.append(entry)
        filing.forgotten.append(given)
        return
    changes_split = {
        Use.VALIDATION: _is_for_training(given),
        Use.HELD_OUT: _is_for_training(given) and name in validated,
        Use.TRAINED: given.filed.is_validation and rules.can_unlearn,
    }.get(entry.use, False)
    is_read_otherwise = entry.origin.sketch != given.filed.origin.sketch  # under a new bit depth
    if name == new_name and not changes_split and not is_read_otherwise:
        path, group = given.filed.origin[-2:]
        origin = entry.origin._replace(
            path=path or entry.origin.path, group=group or entry.origin.group
        )
        filing.kept.append(entry._replace(origin=origin))
        filing.repeated += 1
        filing.has_new_groups |= origin.group != entry.origin.group
        filing.unscored += entry.use == Use.TRAINED and given.filed.is_validation
        return
    filing.leaving += [entry] * entry.use.is_live
    if name != new_name and (one.has_stayed or whereabouts.is_still_there(entry.origin)):
        filing.kept.append(entry.without_traces(Use.IGNORED))  # that file must not move it back
    if name is None:
        filing.passed_over.append(Entry(Origin(entry.origin.digest), None, Use.FORGOTTEN))
    elif not filing.incoming or filing.incoming[-1].given is not given:
        filing.incoming.append(Incoming(given, name, was_known=entry.use != Use.VALIDATION))
