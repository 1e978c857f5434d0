"""Compares how a call's images are filed with what a model knows, and lists what must change.

A file keeps the label that edits have given it until the user moves it to another class.
"""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aspil_jax.data.known_images import Entry, Origin, Use
from aspil_jax.photos.given import Given, by_digest
from aspil_jax.photos.moves import (
    Filings,
    Placement,
    Renaming,
    Whereabouts,
    heirs,
    placements_of,
    require_none_unclear,
    whole_moves,
)

_FORGOTTEN = (Use.REMOVED, Use.FORGOTTEN)


class Incoming(NamedTuple):
    given: Given
    name: str  # of its class
    was_known: bool = False


class Rules(NamedTuple):
    can_unlearn: bool  # a head in closed form can, and a trained network cannot
    sync: bool = False
    ignore_edits: bool = False
    reversed: Sequence[str] = ()  # names that no longer follow an earlier edit


@dataclasses.dataclass
class Filing:
    """The changes. Only `kept`, `leaving` and the keys of `new_names` have the old class names."""

    meant: Mapping[str, str | None]  # the class that each given name stands for
    reversed: Sequence[str]
    kept: list[Entry] = dataclasses.field(default_factory=list)
    leaving: list[Entry] = dataclasses.field(default_factory=list)  # their images leave the model
    new_names: Renaming = dataclasses.field(default_factory=dict)
    incoming: list[Incoming] = dataclasses.field(default_factory=list)
    passed_over: list[Entry] = dataclasses.field(default_factory=list)  # to record, and not learn
    moved: list[Placement] = dataclasses.field(default_factory=list)
    forgotten: list[Given] = dataclasses.field(default_factory=list)  # skipped for that reason
    unscored: int = 0  # validation images that the model has trained on
    repeated: int = 0
    overruled: int = 0  # files whose image was moved by a call on other files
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
    filing, known = Filing(meant, rules.reversed), collections.defaultdict(list)
    for entry in entries:
        known[entry.origin.digest].append(entry)
    is_literal = rules.sync or rules.ignore_edits or not whereabouts.folder
    placements, unknown, unclear = [], [], []
    for digest, copies in by_digest(given).items():
        # Of two copies in one class, the training image counts.
        filings = {meant[c.filed.name]: c for c in sorted(copies, key=_is_for_training)}
        of_image = [
            e for e in known.pop(digest, []) if not (rules.ignore_edits and e.use in _FORGOTTEN)
        ]
        if all(entry.use == Use.IGNORED for entry in of_image):
            unknown.append(filings)
        elif (placed := placements_of(of_image, filings, whereabouts, is_literal)) is None:
            unclear.append(filings)
        elif placed:
            placements += placed
            taken = {name for one in placed for name in (one.name, one.entry.name)}
            known[digest] = [entry for entry in of_image if entry.name not in taken]
        elif any(entry.use.is_live for entry in of_image):
            known[digest], filing.overruled = of_image, filing.overruled + 1
        else:
            known[digest] = of_image
            filing.forgotten.append(copies[0])
    require_none_unclear(unclear)
    for entry in itertools.chain(*known.values()):
        (filing.leaving if rules.sync and entry.use.is_live else filing.kept).append(entry)
    filing.removed = len(filing.leaving)
    filled = {entry.name for entry in filing.kept if entry.use.is_live}
    _add_unknown(
        filing, unknown, filled | {one.name for one in placements if one.entry.use.is_live}
    )

    def is_sure(name: str | None) -> bool:
        return rules.sync or name in rules.reversed

    growing = filing.trained_classes
    filing.new_names = whole_moves(placements, filing.kept, is_sure, growing, whereabouts)
    validated = {one.name for one in filing.incoming if one.given.filed.is_validation}
    heir_of = heirs(placements)
    for one in placements:
        if one.entry.use.is_live:
            _place(filing, one, validated, whereabouts, rules)
        else:
            _place_forgotten(filing, one, heir_of.get(one.entry.name, one.entry.name))
    _skip_validation_of_forgotten(filing)
    return filing


def _is_for_training(one: Given) -> bool:
    return not one.filed.is_validation


def _add_unknown(filing: Filing, unknown: Sequence[Filings], filled: set[str | None]) -> None:
    """An image under two classes is learned only under one that has no other."""
    each = [{name: one for name, one in filings.items() if name} for filings in unknown]
    for classes in each:
        if len(classes) == 1:
            filled |= {name for name, one in classes.items() if _is_for_training(one)}
    for classes, filings in zip(each, unknown, strict=True):
        chosen = [n for n, one in classes.items() if n not in filled and _is_for_training(one)]
        chosen = chosen if len(classes) > 1 else list(classes)
        filing.incoming += [Incoming(classes[name], name) for name in chosen]
        if not classes:
            filing.forgotten.append(filings[None])
        for name in classes.keys() - chosen if chosen else ():
            digest = classes[name].filed.origin.digest
            filing.passed_over.append(Entry(Origin(digest), name, Use.IGNORED))


def _place(
    filing: Filing, one: Placement, validated: set[str], whereabouts: Whereabouts, rules: Rules
) -> None:
    entry, given, name, _ = one
    origin, now = entry.origin, given.filed.origin
    if name != entry.name:
        filing.moved.append(one)
    changes_class = name != filing.new_names.get(entry.name, entry.name)
    changes_split = {
        Use.VALIDATION: _is_for_training(given),
        Use.HELD_OUT: _is_for_training(given) and name in validated,
        Use.TRAINED: given.filed.is_validation and rules.can_unlearn,
    }.get(entry.use, False)
    if not changes_class and not changes_split and origin.sketch == now.sketch:  # see `bit_depth`
        now = origin._replace(path=now.path or origin.path, group=now.group or origin.group)
        filing.kept.append(entry._replace(origin=now))
        filing.repeated += 1
        filing.has_new_groups |= now.group != origin.group
        filing.unscored += entry.use == Use.TRAINED and given.filed.is_validation
        return
    filing.leaving.append(entry)
    if changes_class and (origin.path == now.path != "" or whereabouts.lies_elsewhere_too(origin)):
        filing.kept.append(entry.without_traces(Use.IGNORED))  # that file must not move it back
    if name is None:
        filing.passed_over.append(Entry(Origin(origin.digest), None, Use.FORGOTTEN))
    elif not filing.incoming or filing.incoming[-1].given is not given:
        filing.incoming.append(Incoming(given, name, was_known=entry.use != Use.VALIDATION))


def _place_forgotten(filing: Filing, one: Placement, heir: str | None) -> None:
    """A forgotten image is learned again only if it has gone elsewhere than its class has."""
    entry, given, name, has_stayed = one
    if name and name not in (entry.name, heir):
        filing.incoming.append(Incoming(given, name, was_known=True))
        if has_stayed:
            filing.kept.append(entry.without_traces(Use.IGNORED))
        return
    is_with_its_class = name == filing.new_names.get(entry.name, entry.name)
    filing.kept.append(entry if is_with_its_class else entry._replace(name=None))
    filing.forgotten.append(given)


def _skip_validation_of_forgotten(filing: Filing) -> None:
    """A class whose training images were all forgotten has left its validation images behind."""
    alive = {filing.new_names.get(e.name, e.name) for e in filing.kept if e.use.is_live}
    gone = (
        {filing.meant[one.filed.name] for one in filing.forgotten} - alive - filing.trained_classes
    )
    filing.forgotten += [one.given for one in filing.incoming if one.name in gone]
    filing.incoming = [one for one in filing.incoming if one.name not in gone]
