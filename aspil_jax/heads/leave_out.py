"""Chooses the images on which a head is tested, by leaving out one group of them at a time."""

from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import places_in_class
from aspil_jax.data.photo_groups import cells_of

MOST_LEFT_OUT = 5000


class LeftOut(NamedTuple):
    """Images, each scored by a head that was fitted without its group."""

    places: np.ndarray  # among the `Distinct` images
    scores: np.ndarray  # [images, classes]


def can_be_left_out(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns True for each image whose class has another group."""
    return np.bincount(cells_of(labels, groups)[1])[labels] > 1


def groups_to_leave_out(labels: np.ndarray, groups: np.ndarray, most: int) -> list[np.ndarray]:
    """Returns whole groups as indices, taken from each class in turn, to about `most` images."""
    cells, cell_labels = cells_of(labels, groups)
    in_turn = np.argsort(places_in_class(cell_labels)[cells], stable=True)
    by_group = np.argsort(groups, stable=True)
    ends = np.searchsorted(groups[by_group], np.arange(groups.max() + 2))
    chosen, count = [], 0
    for group in dict.fromkeys(groups[in_turn[can_be_left_out(labels, groups)[in_turn]]].tolist()):
        if count >= most:
            break
        if len(members := by_group[ends[group] : ends[group + 1]]) <= MOST_LEFT_OUT:
            chosen.append(members)
            count += len(members)
    return chosen


def joined(chosen: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *chosen])
