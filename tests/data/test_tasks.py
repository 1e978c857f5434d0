import jax
import numpy as np
import pytest
from tiny import tiny_config

from aspil_jax import InputError
from aspil_jax.data.augment.pipelines import pad_crop_flip, zoom_flip_light
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.tasks import divide

# Five classes of six images. An image is its own index.
IMAGES = LabelledImages(np.arange(30), np.arange(30) % 5)
DATASET = Dataset(IMAGES, IMAGES._replace(images=IMAGES.images + 100), tuple("abcde"))


def curriculum(**overrides):
    settings = {"data__task_sizes": (1, 2), "data__train_per_class": 0} | overrides
    return divide(DATASET, tiny_config(**settings).data)


def test_tasks_take_a_prefix_of_the_seeded_order_whatever_the_run_seed():
    order = np.random.RandomState(7).permutation(5)
    tasks = curriculum(data__order_seed=7, seed=3)
    assert tasks.class_names == tuple("abcde"[label] for label in order[:3])
    for split in (tasks.train, tasks.test):
        assert (split.images % 5 == order[split.labels]).all()
    assert np.bincount(tasks.new_images(2).labels).tolist() == [0, 6, 6]
    assert np.bincount(tasks.test_images(2).labels).tolist() == [6, 6, 6]


def test_validation_images_come_from_training_and_are_never_trained_on():
    tasks = curriculum(data__validation_per_class=2, data__train_per_class=3)
    assert sorted(set(tasks.train.images // 5)) == [0, 1, 2]
    assert sorted(set(tasks.test.images // 5)) == [4, 5]
    assert (len(tasks.train.labels), len(tasks.test.labels)) == (9, 6)


def test_basic_augmentation_gives_every_shift_of_up_to_four_pixels_flipped_or_not():
    image = np.zeros((32, 32, 3), np.uint8)
    image[10, 8] = 255
    keys = jax.random.split(jax.random.key(0), 3000)
    augmented = np.asarray(jax.jit(jax.vmap(pad_crop_flip, (0, None)))(keys, image))
    places = {(row, column) for _, row, column in np.argwhere(augmented[..., 0])}
    columns = [*range(4, 13), *range(19, 28)]
    assert places == {(row, column) for row in range(6, 15) for column in columns}


def test_photo_augmentation_zooms_within_the_image_and_varies_the_light():
    image = np.zeros((40, 40, 3), np.uint8)
    image[..., 0] = 100
    image[18:22, :, 1] = 100  # a stripe that every window holds
    image[..., 2] = np.arange(40) * 2
    keys = jax.random.split(jax.random.key(0), 400)
    red, green, blue = np.moveaxis(jax.jit(jax.vmap(zoom_flip_light, (0, None)))(keys, image), 3, 0)
    assert np.ptp(red, axis=(1, 2)).max() <= 1  # so no window reaches past an edge
    assert (red.min() < 72, red.max() > 132) == (True, True)
    stripes = (green[:, :, 0] > green.max((1, 2))[:, None] / 2).sum(1)
    assert (stripes.min(), stripes.max()) == (4, 7)
    assert np.mean(blue[:, 0, 0] > blue[:, 0, -1]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("order", ["d, a,e", "('d', 'a', 'e', 'b')", "3,0,4", "[3, 0, 4, 1, 2]"])
def test_an_explicit_order_is_given_by_name_or_by_number(order):
    tasks = curriculum(data__class_order=order)
    assert tasks.class_names == ("d", "a", "e")
    assert (tasks.train.images % 5 == np.array([3, 0, 4])[tasks.train.labels]).all()
    assert len(tasks.train.labels) == 18


def test_classes_that_are_named_by_numbers_are_ordered_by_those_names():
    images = LabelledImages(np.zeros((3, 8, 8, 3), np.uint8), np.arange(3))
    data = tiny_config(data__class_order="2,1", data__task_sizes="1,1").data
    assert divide(Dataset(images, images, ("1", "10", "2")), data).class_names == ("2", "1")


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ("a,bb,c", "Did you mean 'b'"),
        ("0,1,5", "numbered 0 to 4"),
        ("a,b,a", "'a' 2 times"),
        ("a,b", "adds up to 3 classes, but data.class_order gives 2"),
        ("0,1,-2", "must be class names, or class numbers from 0"),
    ],
)
def test_a_faulty_order_is_refused(order, message):
    with pytest.raises(InputError, match=message):
        curriculum(data__class_order=order)
