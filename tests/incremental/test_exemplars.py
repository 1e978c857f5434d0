from unittest import mock

import numpy as np
import pytest

from aspil_jax.data.images import LabelledImages
from aspil_jax.incremental import exemplars
from aspil_jax.incremental.exemplars import choose_exemplars, exemplar_counts


@pytest.mark.parametrize(
    ("available", "budget", "expected"),
    [
        ([9, 9, 9], 6, [2, 2, 2]),
        ([9, 9, 9], 8, [3, 3, 2]),
        ([1, 9, 9], 9, [1, 4, 4]),
        ([2, 3], 99, [2, 3]),
        ([9, 9, 9], 2, [1, 1, 0]),
        ([0, 9], 0, [0, 0]),
    ],
)
def test_shares(available, budget, expected):
    assert exemplar_counts(np.array(available), budget).tolist() == expected


def herd_by_search(features, members, picks):
    chosen = []
    for _ in range(picks):
        distances = {
            i: np.linalg.norm(features[members].mean(0) - features[[*chosen, i]].mean(0))
            for i in members
            if i not in chosen
        }
        chosen.append(min(distances, key=distances.get))
    return chosen


def test_new_classes_are_herded_and_old_ones_keep_their_best():
    random = np.random.default_rng(0)
    labels = np.concatenate([[0] * 12, random.permutation([1] * 30 + [2] * 4 + [3] * 17)])
    features = random.normal(1, 1, (len(labels), 6)).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    kept = choose_exemplars(LabelledImages(features, labels), features, exemplars=12, budget=31)
    expected = list(range(9))
    for label, picks in [(1, 9), (2, 4), (3, 9)]:
        expected += herd_by_search(features, np.flatnonzero(labels == label), picks)
    assert kept.tolist() == expected


def test_one_large_class_does_not_make_the_others_as_large_in_memory():
    labels = np.repeat(np.arange(21), [300] + [5] * 20)
    features = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    with mock.patch.object(exemplars, "herding_order", wraps=exemplars.herding_order) as spy:
        kept = choose_exemplars(LabelledImages(features, labels), features, 0, 42)
    assert sum(call.args[1].size for call in spy.call_args_list) == 400
    assert labels[kept].tolist() == np.arange(21).repeat(2).tolist()
    assert kept[0] == np.square(features[:300] - features[:300].mean(0)).sum(1).argmin()
