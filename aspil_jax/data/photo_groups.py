"""Which images may not test one another: near copies, and the photos of one shoot."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from aspil_jax.data import near_copies
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages, keys_of
from aspil_jax.data.known_images import KnownImages, Use

_FEWEST_FOR_CALIBRATION = 10


class Grouping(NamedTuple):
    of_memory: np.ndarray  # each image's group
    # Of each held-out image, so that a group counts once. It is 0 if the group was trained on.
    shares: np.ndarray
    calibrates: np.ndarray  # True for the held-out images that the user set apart, if enough


def cells_of(labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each image's cell, which is its group's part of its class, and each cell's label.

    Cells are numbered by their first image.
    """
    _, first, cells, _ = np.unique_all(groups.astype(np.int64) << 32 | labels)
    return np.argsort(np.argsort(first))[cells], labels[np.sort(first)]


def shares_of(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns weights under which each group counts as one image of a class."""
    cells = cells_of(labels, groups)[0]
    return 1 / np.bincount(cells)[cells]


def alike(tags: Iterable[Hashable]) -> near_copies.Pairs:
    """Pairs each place with the first one that has the same tag. An empty tag matches nothing."""
    first: dict[Hashable, int] = {}
    ends = [first.setdefault(tag, place) if tag else place for place, tag in enumerate(tags)]
    return np.arange(len(ends)), np.array(ends, int)


def links_of(known: KnownImages) -> Iterator[near_copies.Pairs]:
    originals = zip(known.originals.tolist(), known.labels.tolist(), strict=True)
    yield alike(original and (original, label) for original, label in originals)
    yield alike(origin.group for origin in known.origins)


def grouping(held_out_set: HeldOutSet, memory: LabelledImages | None = None) -> Grouping:
    """Groups the held-out images, and the `memory` of a head that was fitted to all of it."""
    held_out, _, known = held_out_set
    kept = held_out.joined(memory) if memory else held_out
    entries, held = len(known.labels), len(held_out.labels)
    keys = [origin.key for origin in known.origins] + keys_of(kept.images).tolist()
    labels = np.r_[known.labels, kept.labels].tolist()
    tags = [key and (key, label) for key, label in zip(keys, labels, strict=True)]
    groups = near_copies.connected(len(tags), [*links_of(known), alike(tags)])
    of_entries, of_held_out, of_memory = np.split(groups, [entries, entries + held])
    is_unseen = ~np.isin(of_held_out, np.r_[of_entries[known.uses == Use.TRAINED], of_memory])
    shares = is_unseen * shares_of(held_out.labels, of_held_out)
    calibrates = is_unseen & np.isin(of_held_out, of_entries[known.uses == Use.VALIDATION])
    return Grouping(of_memory, shares, calibrates & (calibrates.sum() >= _FEWEST_FOR_CALIBRATION))
