import chex
import jax
import numpy as np
import pytest
from tiny import random_images

from aspil_jax.data.images import LabelledImages
from aspil_jax.training.batches import DeviceImages, StreamedImages, steps_per_epoch, task_images
from aspil_jax.training.order import chosen_images


def order(steps, count, batch_size, seed=7):
    positions = np.arange(batch_size, dtype=np.uint32)
    steps = np.array(steps, np.uint32)
    return chosen_images(np.uint32(seed), steps, positions, np.uint32(count), batch_size)


def numbered(count):
    return LabelledImages(random_images(count), np.arange(count, dtype=np.int32))


@pytest.mark.parametrize(("count", "batch_size"), [(1, 4), (3, 8), (64, 16), (1001, 32)])
def test_each_epoch_meets_every_image_once_and_then_wraps(count, batch_size):
    length = steps_per_epoch(count, batch_size)
    for epoch in order(range(3 * length), count, batch_size).reshape(3, -1):
        assert sorted(epoch[:count]) == list(range(count))
        assert epoch.tolist() == np.resize(epoch[:count], len(epoch)).tolist()


def test_every_image_is_equally_likely_in_every_place_and_beside_every_other():
    epochs = order(range(6000), 6, 6)
    places = np.stack([np.bincount(place) for place in epochs.T])
    assert np.abs(places - 1000).max() < 120  # four deviations
    pairs = np.bincount(6 * epochs[:, 0] + epochs[:, 1])
    assert np.abs(pairs[pairs > 0] - 200).max() < 56
    assert (order(range(20), 6, 6, seed=8) != epochs[:20]).any()


def test_streamed_batches_equal_those_gathered_on_the_device_from_any_start():
    training_set, starts = numbered(21), [0, 4, 5, 1000, 2]
    held, streamed = (
        jax.device_get(list(images.batches(np.uint32(7), 8, 4, starts)))
        for images in (DeviceImages(training_set, capacity=30), StreamedImages(training_set))
    )
    chex.assert_trees_all_equal(held, streamed)
    for start, batches in zip(starts, held, strict=True):
        chosen = order(range(start, start + 4), 21, 8)
        np.testing.assert_array_equal(batches.rows[0, ..., 0], chosen)
        np.testing.assert_array_equal(batches.images[0], training_set.images[chosen])


def test_a_set_streams_when_asked_or_when_it_would_crowd_the_device(monkeypatch):
    training_set = numbered(10)
    assert isinstance(task_images(training_set, 10, stream=False), DeviceImages)
    assert isinstance(task_images(training_set, 10, stream=True), StreamedImages)

    class SmallDevice:
        def memory_stats(self):
            return {"bytes_limit": 4 * training_set.images.nbytes}

    monkeypatch.setattr(jax, "local_devices", lambda: [SmallDevice()])
    assert isinstance(task_images(training_set, 11, stream=False), StreamedImages)
