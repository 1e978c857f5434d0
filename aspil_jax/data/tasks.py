"""Divides a data set into tasks."""

import collections
import dataclasses
import difflib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data.class_names import class_name
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import Dataset, LabelledImages, keys_of
from aspil_jax.data.known_images import Entry, KnownImages, Origin, Use, digests_of
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import DATASETS
from aspil_jax.data.sources.optional_tfds import tfds_records
from aspil_jax.errors import InputError, require_choice

_TFDS = "tfds:"


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """A run's images and tasks, relabelled so that classes are numbered in learning order."""

    train: LabelledImages
    test: LabelledImages
    class_names: tuple[str, ...]
    task_sizes: tuple[int, ...]
    scored_on: str
    first_task: int = 1  # a saved model has learned those before it, and their images are gone
    held_out_set: HeldOutSet | None = None  # set by `learn`, whose `test` is in part a sample
    test_shares: np.ndarray | None = None  # by `learn`, so that near copies count once
    known: KnownImages | None = None  # all its images, once it holds only their features

    def classes_after(self, task: int) -> int:
        """Returns how many classes are known after `task`. Tasks are numbered from 1."""
        return sum(self.task_sizes[:task])

    def new_images(self, task: int) -> LabelledImages:
        """Returns the task's training images. Those of `first_task` may include known classes."""
        first = self.classes_after(task - 1) if task > self.first_task else 0
        return self.train.of_classes(first, self.classes_after(task))

    def test_images(self, task: int) -> LabelledImages:
        """Returns the test images of all classes that are known after `task`."""
        return self.test.of_classes(0, self.classes_after(task))

    def final_held_out_set(self, kept_per_class: int) -> HeldOutSet:
        """Returns the held-out set to save with the last task's snapshot."""
        if self.held_out_set:
            return self.held_out_set
        counts = np.bincount(self.test.labels, minlength=len(self.class_names))
        kept = HeldOutSet(self.test, counts, self._known()).trimmed(kept_per_class)
        return kept._replace(held_out=kept.held_out.in_memory())

    def encoded(self, encode: Callable[[np.ndarray], np.ndarray]) -> "Curriculum":
        """Returns the same curriculum, with each image replaced by its features."""
        train, test = (
            part._replace(images=encode(part.images)) for part in (self.train, self.test)
        )
        known, key_of = self._known(), dict[int, int]()
        for pixels, features in ((self.train, train), (self.test, test)):
            keys = (keys_of(part.images).tolist() for part in (pixels, features))
            key_of |= dict(zip(*keys, strict=True))
        origins = [one._replace(key=key_of.get(one.key, 0)) for one in known.origins]
        known = known._replace(origins=origins)
        held_out_set = self.held_out_set and self.held_out_set._replace(held_out=test, known=known)
        return dataclasses.replace(
            self, train=train, test=test, held_out_set=held_out_set, known=known
        )

    def _known(self) -> KnownImages:
        if known := self.held_out_set.known if self.held_out_set else self.known:
            return known
        entries = {  # an image that is in both splits counts as trained on
            (key, label): Entry(Origin(digest, key), self.class_names[label], use)
            for part, use in ((self.test, Use.HELD_OUT), (self.train, Use.TRAINED))
            for label, digest, key in zip(
                part.labels,
                digests_of(part.images).tolist(),
                keys_of(part.images).tolist(),
                strict=True,
            )
        }
        return KnownImages().with_entries(entries.values(), self.class_names)


def require_same_classes(learned: Sequence[str], in_data: Sequence[str]) -> None:
    """Raises unless the data's classes start with the `learned` ones, in order.

    Adding or renaming one class folder would reorder them all.
    """
    if list(learned) != list(in_data[: len(learned)]):
        raise InputError(
            "The classes in data.dir are not those that this run was trained on. Restore them; to "
            "score another folder, use `eval --data`."
        )


def load_curriculum(data: ConfigDict, encoder_side: int = 0) -> Curriculum:
    """Loads the data set that the config's `data` section names, and divides it into tasks.

    Class folders are read at an encoder's own size, as `learn` and `predict` read them.
    """
    if encoder_side and data.name == "folders":
        data = ConfigDict(data.to_dict() | {"image_size": encoder_side})
    if data.name.startswith(_TFDS):
        return divide(_from_tfds(data), data)
    require_choice("data.name", data.name, {**DATASETS, f"{_TFDS}NAME": None}, extensible=True)
    return divide(DATASETS[data.name](data), data)


def _from_tfds(data: ConfigDict) -> Dataset:
    records = tfds_records()
    folder = records.find(Path(data.dir), data.name.removeprefix(_TFDS))
    dataset = records.read(folder, Reading.of(data))
    if len(dataset.test.labels):
        return dataset
    held = np.floor(data.validation_share * np.bincount(dataset.train.labels))
    train, test = dataset.train.without_last(held)
    return dataset._replace(train=train, test=test)


def divide(dataset: Dataset, data: ConfigDict) -> Curriculum:
    """Orders the classes, relabels the images and groups them into tasks, as `data` asks."""
    available, used = len(dataset.class_names), sum(data.task_sizes)
    if used > available:
        raise InputError(
            f"data.task_sizes adds up to {used} classes, but {data.name} has {available}."
        )
    order = _class_order(dataset.class_names, data)[:used]
    names = tuple(dataset.class_names[label] for label in order)
    if empty := np.setdiff1d(order, dataset.train.labels).tolist():
        raise InputError(
            f"The class {dataset.class_names[empty[0]]!r} of {data.name} has no training image. "
            "Leave it out with data.class_order."
        )
    place_of_class = np.full(available, used, np.int32)
    place_of_class[order] = np.arange(used)
    train, test = (
        LabelledImages(split.images, place_of_class[split.labels]).of_classes(0, used)
        for split in (dataset.train, dataset.test)
    )
    if data.validation_per_class:
        train, test = _hold_out(train, data.validation_per_class)
    train = train.first_of_each_class(data.train_per_class)
    scored_on = "validation" if data.validation_per_class else dataset.scored_on
    return Curriculum(train, test, names, tuple(data.task_sizes), scored_on)


def _class_order(names: Sequence[str], data: ConfigDict) -> Sequence[int]:
    if not data.class_order:
        return np.random.RandomState(data.order_seed).permutation(len(names)).tolist()
    given = list(data.class_order)
    if set(map(str, given)) <= set(names):  # classes named 1, 2 and 10 are meant by their names
        given = list(map(str, given))
    label_of = {key: label for label, name in enumerate(names) for key in (name, label)}
    given = [c if isinstance(c, int) else class_name(c) for c in given]
    for entry, count in collections.Counter(given).items():
        if entry not in label_of:
            close = difflib.get_close_matches(entry, names, 1) if isinstance(entry, str) else []
            known = f"Its classes are numbered 0 to {len(names) - 1}, and named like {names[0]!r}."
            hint = f"Did you mean {close[0]!r}?" if close else known
            raise InputError(f"data.class_order has {entry!r}, but {data.name} does not. {hint}")
        if count > 1:
            raise InputError(f"data.class_order has {entry!r} {count} times. Keep one.")
    if len(given) < sum(data.task_sizes):
        raise InputError(
            f"data.task_sizes adds up to {sum(data.task_sizes)} classes, but data.class_order "
            f"gives {len(given)}."
        )
    return [label_of[entry] for entry in given]


def _hold_out(train: LabelledImages, per_class: int) -> tuple[LabelledImages, LabelledImages]:
    """Splits off each class's last `per_class` images."""
    sizes = np.bincount(train.labels)
    if per_class >= sizes.min():
        raise InputError(
            f"data.validation_per_class is {per_class}, but the smallest class has "
            f"{sizes.min()} training images; it must leave at least one."
        )
    return train.without_last(per_class)
