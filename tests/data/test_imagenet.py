"""ImageNet-100 and ImageNet-R, as trees in which an image's colour tells its class and split."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny_vit import write_encoder

import aspil_jax
from aspil_jax.data.sources.imagenet import CLASSES_OF_100
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.learners.plan import make_plan

CLASSES_OF_R = [f"n{number:08d}" for number in range(200)]


def write_tree(root, names, scored):
    for green, split in enumerate(("train", scored)):
        for red, name in enumerate(names):
            (root / split / name).mkdir(parents=True)
            Image.new("RGB", (9, 8), (red, green, 0)).save(root / split / name / "1.JPEG", "PNG")


def curriculum_of(file, folder):
    data = aspil_jax.load_config(file).data
    data.dir, data.image_size = str(folder), 8
    return load_curriculum(data)


def test_the_100_classes_are_the_first_of_all_1000_under_seed_1993():
    import tensorflow_datasets as tfds

    labels = Path(tfds.__file__).parent / "datasets/imagenet2012/labels.txt"
    shuffled = np.random.RandomState(1993).permutation(sorted(labels.read_text().split()))
    assert list(CLASSES_OF_100) == sorted(shuffled[:100])


@pytest.mark.parametrize(
    ("file", "folder", "names", "others", "scored"),
    [
        ("imagenet100.py", "", CLASSES_OF_100, ["n01440764"], "val"),
        ("imagenet_r.py", "imagenet-r", CLASSES_OF_R, [], "test"),
        ("imagenet_r_pretrained.py", "", CLASSES_OF_R, [], "test"),
    ],
)
def test_the_classes_come_in_the_toolboxes_order(tmp_path, file, folder, names, others, scored):
    write_tree(tmp_path / folder, [*names, *others], scored)
    with pytest.warns(UserWarning, match=f"{2 * len(names)} images.*do not compare"):
        tasks = curriculum_of(file, tmp_path)
    order = np.random.RandomState(1993).permutation(len(names))
    assert tasks.class_names == tuple(names[label] for label in order)
    assert (tasks.task_sizes, tasks.scored_on) == ((len(names) // 10,) * 10, "test")
    for green, (images, labels) in enumerate((tasks.train, tasks.test)):
        assert images[:, 0, 0, :2].tolist() == [[order[label], green] for label in labels]
        assert len(labels) == len(names)


def test_imagenet_r_plans_a_pretrained_vit_with_a_memory_that_grows(tmp_path):
    write_tree(tmp_path, CLASSES_OF_R, "test")
    config = aspil_jax.load_config("imagenet_r.py")
    config.data.dir, config.data.image_size = str(tmp_path), 8
    config.model.pretrained = str(write_encoder(tmp_path / "vit"))
    with pytest.warns(UserWarning, match="do not compare"):
        plan = make_plan(config)
    assert plan.pretrained
    assert (plan.method.architecture.backbone, plan.method.memory_budget(200)) == ("vit", 4000)


@pytest.mark.parametrize(
    ("file", "names", "scored", "gone", "message"),
    [
        ("imagenet100.py", CLASSES_OF_100, "val", "val", "no train/ and val/"),
        ("imagenet100.py", CLASSES_OF_100, "val", "val/n01531178", "1 class folder.*n01531178"),
        ("imagenet_r.py", CLASSES_OF_R, "test", "test", "has no split.*LAMDA-PILOT"),
        ("imagenet_r.py", CLASSES_OF_R, "test", "test/n00000007", "199 are among the 199"),
    ],
)
def test_another_tree_is_refused_with_what_it_lacks(tmp_path, file, names, scored, gone, message):
    write_tree(tmp_path, names, scored)
    shutil.rmtree(tmp_path / gone)
    with pytest.raises(aspil_jax.InputError, match=message):
        curriculum_of(file, tmp_path)
