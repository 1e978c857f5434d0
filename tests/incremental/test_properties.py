"""Seeded hypothesis tests of the exemplar budget, the task splits, the metrics and the masks."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lessons import divided
from tiny import tiny_config

from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.tasks import divide
from aspil_jax.incremental import regions
from aspil_jax.incremental.exemplars import choose_exemplars, exemplar_counts
from aspil_jax.incremental.metrics import Scores, forgetting
from aspil_jax.models.channels import Declaration

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
SIZES = st.lists(st.integers(1, 6), min_size=1, max_size=5)
RANDOM = st.integers(0, 2**31).map(np.random.default_rng)


@seeded
@given(st.lists(st.integers(0, 30), min_size=1, max_size=9).map(np.array), st.integers(0, 120))
def test_shares_fill_the_budget_evenly_and_never_pass_it(available, budget):
    counts = exemplar_counts(available, budget)
    assert counts.sum() == min(budget, available.sum())
    assert (counts <= available).all()
    assert (counts[counts < available] >= counts.max() - 1).all()


@settings(seeded, max_examples=15)  # each shape compiles
@given(
    st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=2, max_size=4),
    st.integers(0, 9),
    RANDOM,
)
def test_the_memory_keeps_its_budget_and_its_order_as_classes_come_and_return(
    tasks, budget, random
):
    memory = LabelledImages(np.zeros((0, 4), np.float32), np.zeros(0, int))
    for classes in tasks:
        labels = np.repeat(sorted(classes), 3)
        offered = memory.joined(LabelledImages(np.float32(random.random((len(labels), 4))), labels))
        kept = choose_exemplars(offered, offered.images, len(memory.labels), budget)
        assert len(set(kept)) == len(kept) == min(budget, len(offered.labels))
        for label in set(memory.labels) - classes:
            own = kept[offered.labels[kept] == label]
            assert own.tolist() == np.flatnonzero(offered.labels == label)[: len(own)].tolist()
        memory = offered.take(kept)


@seeded
@given(SIZES, st.integers(0, 3), st.integers(0, 2**31 - 1))
def test_tasks_divide_the_classes_and_keep_each_images_name(sizes, unused, seed):
    count = sum(sizes) + unused
    images = LabelledImages(np.arange(2 * count), np.arange(2 * count) % count)
    data = tiny_config(data__task_sizes=sizes, data__order_seed=seed).data
    tasks = divide(Dataset(images, images, tuple(range(count))), data)
    parts = [tasks.new_images(task) for task in range(1, len(sizes) + 1)]
    assert [len(part.labels) for part in parts] == [2 * size for size in sizes]
    assert len({image for part in parts for image in part.images}) == 2 * sum(sizes)
    for part in parts:
        assert [tasks.class_names[label] for label in part.labels] == list(part.images % count)


@seeded
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0, 0.99))
def test_holding_out_loses_no_image_and_empties_no_class(sizes, share):
    images = np.random.default_rng(0).integers(0, 256, (sum(sizes), 8, 8, 3), np.uint8)
    names = np.repeat(list("abcde"[: len(sizes)]), sizes)
    train, held_out, *_ = divided(images, names, validation_share=share)
    assert sorted(map(bytes, train.joined(held_out).images)) == sorted(map(bytes, images))
    assert len(set(train.labels)) == len(sizes)
    assert np.abs(np.bincount(train.labels) - (1 - share) * np.array(sizes)).max() <= 1


@seeded
@given(SIZES, st.integers(1, 40), RANDOM)
def test_scores_equal_a_count_by_hand_and_weights_equal_repeated_images(sizes, count, random):
    predicted, labels = random.integers(sum(sizes), size=(2, count))
    scores, task_of = Scores.of(predicted, labels, sizes), np.repeat(range(len(sizes)), sizes)
    assert scores.accuracy == pytest.approx(100 * np.mean(predicted == labels))
    for task, value in enumerate(scores.per_task):
        right = (predicted == labels)[task_of[labels] == task]
        assert value == (pytest.approx(100 * right.mean()) if len(right) else None)
    times = random.integers(1, 4, sum(sizes))
    weighted = Scores.of(predicted, labels, sizes, times * scores.total)
    repeated = Scores.of(predicted.repeat(times[labels]), labels.repeat(times[labels]), sizes)
    assert weighted.accuracy == pytest.approx(repeated.accuracy)


@seeded
@given(st.integers(2, 6), st.floats(-20, 20), RANDOM)
def test_forgetting_is_the_drop_from_each_tasks_best(tasks, drop, random):
    rows = [random.uniform(20, 80, length).tolist() for length in range(1, tasks)]
    best = [max(column) for column in itertools.zip_longest(*rows, fillvalue=0)]
    assert forgetting([*rows, [*(value - drop for value in best), 0]]) == pytest.approx(drop)


LAYOUT = {
    "a": Declaration((8,), "a", is_gamma=True, fades=True),
    "b": Declaration((32,), "b", is_gamma=True, fades=True),
    "kernel": Declaration((8, 32), "b", "a"),
}
rank = jax.jit(lambda params, ratio: regions.rank(params, LAYOUT, ratio))


@seeded
@given(st.floats(0.01, 0.99), st.booleans(), RANDOM)
def test_masks_keep_the_largest_channels_and_cut_just_the_crossing_weights(ratio, ties, random):
    params = {name: random.normal(size=d.shape).astype(np.float32) for name, d in LAYOUT.items()}
    if ties:
        params |= {space: params[space].round() for space in "ab"}
    old = jax.device_get(rank(params, ratio))
    assert abs(old["a"].sum() + old["b"].sum() - np.clip(40 * ratio, 4, 36)) <= 0.501
    for space, mask in old.items():
        assert 2 <= mask.sum() <= len(mask) - 2
        assert np.abs(params[space])[mask].min() >= np.abs(params[space])[~mask].max()
    cut = regions.cut(params, LAYOUT, old)["kernel"]
    np.testing.assert_array_equal(cut != params["kernel"], np.outer(~old["a"], old["b"]))
    np.testing.assert_array_equal(regions.free_masks(LAYOUT, old)["kernel"], ~old["b"])
