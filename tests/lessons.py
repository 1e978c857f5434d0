"""Class folders of digits for the tests of `learn`, which share one tiny network."""

import functools
import json
from unittest import mock

import chex
import numpy as np
from PIL import Image
from tiny import tiny_config

from aspil_jax.data.images import Dataset
from aspil_jax.data.sources import digits
from aspil_jax.photos import lesson
from aspil_jax.photos.lesson import Request
from aspil_jax.photos.settings import config_of
from aspil_jax.storage.snapshots import HeadSnapshot
from aspil_jax.storage.workdir import Workdir

CONFIG = tiny_config(
    model__backbone="two_layers",
    data__image_size=8,
    data__kept_validation=6,
    data__train_per_class=0,
    train__epochs=36,  # with fewer, the seed or rounding alone moves the accuracy by many points
    aspil__head="cosine",  # as in folder.py
    aspil__margin_weight=0.1,
)

ON_FEATURES = {"ranpac.width": 500, "train.precision": "float32"}

# By class name: the digit, and which of its images.
MONDAY = {"=1+1": (0, range(50)), "<b>": (1, range(50)), "$x_$": (2, range(50))}
TUESDAY = {"café au lait": (3, range(50)), "麻雀": (4, range(50))}


@functools.cache
def _digits():
    return digits.load().train


def digit_images(digit, places):
    return _digits().of_classes(digit, digit + 1).images[list(places)]


def as_arrays(classes):
    images = np.concatenate([digit_images(*chosen) for chosen in classes.values()])
    return images, [name for name, (_, places) in classes.items() for _ in places]


def unseen(classes):
    return {name: (digit, range(100, 130)) for name, (digit, _) in classes.items()}


def write_folder(root, classes):
    for number, (pixels, name) in enumerate(zip(*as_arrays(classes), strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


def divided(images, labels=None, skip_unreadable=False, **data):
    """The training and held-out images that a new network would get from `learn`."""
    config = config_of(None, CONFIG, {f"data.{name}": value for name, value in data.items()})
    with mock.patch.object(lesson, "course_of", lambda _, __, curriculum, ___: curriculum):
        task = lesson.lesson_of(None, Request(images, labels, skip_unreadable), config, None).course
    return Dataset(task.train, task.test, task.class_names, task.scored_on)


def accuracy(model, classes):
    images, names = as_arrays(classes)
    return 100 * np.mean(np.array(model.predict(images)) == names)


def assert_same_answers(model, other):
    images = as_arrays(unseen({digit: (digit, ()) for digit in range(8)}))[0][::5]
    assert sorted(model.class_names) == sorted(other.class_names)
    one, two = (m.predict_proba(images)[:, np.argsort(m.class_names)] for m in (model, other))
    np.testing.assert_allclose(one, two, atol=2e-4)


def counts_of(workdir):
    snapshot = Workdir(workdir).snapshot()
    return dict(zip(snapshot.class_names, snapshot.given_counts.tolist(), strict=True))


def files_of(workdir):
    files = (file for file in workdir.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(workdir): file.read_bytes() for file in files}


def _content_of(snapshot):
    learned = (
        snapshot.head
        if isinstance(snapshot, HeadSnapshot)
        else (snapshot.variables, snapshot.regions)
    )
    entries = snapshot.known.entries(snapshot.class_names)
    known = sorted((e.origin.digest, e.origin.key, str(e.name), e.use) for e in entries)
    return learned, snapshot.logit_scale, snapshot.memory, snapshot.held_out_set[:2], repr(known)


def assert_same_model(workdir, other):
    one, two = (Workdir(path).snapshot() for path in (workdir, other))
    chex.assert_trees_all_equal(*map(_content_of, (one, two)))
    assert {**one.results, "seconds": 0} == {**two.results, "seconds": 0}


def assert_onnx_agrees(model, images, folder, tolerance=1e-4):
    import onnxruntime

    model.export(folder / "model.onnx", reject=0.2)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    assert (names, session.get_outputs()[0].name) == (model.class_names, "logits")
    for batch in (images[:1], images[:7], images):
        _, probabilities, _, unknown, listed = session.run(None, {"images": batch})
        assert list(listed) == names
        np.testing.assert_allclose(probabilities, model.predict_proba(batch), atol=tolerance)
    rejected = [name is None for name in model.predict(images, reject=0.2)]
    assert unknown.any()
    assert np.sum(unknown != rejected) <= 1  # an image may lie on the threshold
