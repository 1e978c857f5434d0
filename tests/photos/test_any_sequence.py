"""After any sequence of changes, a model equals one that was taught the corrected data at once."""

import copy
import dataclasses
import random
from collections import Counter

import numpy as np
import pytest
from lessons import assert_same_answers, counts_of, digit_images
from PIL import Image

import aspil_jax


@dataclasses.dataclass
class Truth:
    """What the model should hold. An image is a (digit, place) pair."""

    labels: dict = dataclasses.field(default_factory=dict)  # by image
    meanings: dict = dataclasses.field(default_factory=dict)  # an edited folder's class, or None
    removed: dict = dataclasses.field(default_factory=dict)  # by image, the class that it left

    def relabel(self, changes):
        for table in (self.labels, self.meanings, self.removed):
            table.update({key: changes.get(name, name) for key, name in table.items()})
        self.labels = {image: name for image, name in self.labels.items() if name}
        self.meanings |= changes


class Shop:
    def __init__(self, root, teach, seed):
        self.root, self.teach, self.random = root, teach, random.Random(seed)
        self.folders, self.past, self.undone, self.count = {}, [Truth()], [], 0

    def file(self, image):
        return self.root / "photos" / self.folders[image] / f"{image[0]}-{image[1]}.png"

    def add_files(self, folder, digit):
        for _ in range(4):
            self.count += 1
            self.folders[image := (digit, self.count)] = folder
            self.file(image).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(digit_images(digit, [self.count])[0]).save(self.file(image))

    def spare_file(self):
        """Its folder has others, so no class moves whole."""
        folders = list(self.folders.values())
        return self.random.choice([i for i, f in self.folders.items() if folders.count(f) > 3])

    def revise(self):
        self.past.append(copy.deepcopy(self.past[-1]))
        self.undone = []
        return self.past[-1]

    def learn(self, sync=False):
        before = self.past[-1]
        labels, removed = {} if sync else dict(before.labels), dict(before.removed)
        for image, folder in self.folders.items():
            name = before.meanings.get(folder, folder)
            labels.pop(image, None)
            if name and removed.get(image, "") != name:
                labels[image] = name
                removed.pop(image, None)
        self.teach(self.root / "photos", sync=sync)
        if labels != before.labels:
            self.revise().labels, self.past[-1].removed = labels, removed

    def grow(self):
        self.add_files(f"folder{(digit := self.random.randrange(7))}", digit)
        self.learn()

    def move(self):
        old, self.folders[image] = (
            self.file(image := self.spare_file()),
            self.random.choice(sorted(set(self.folders.values()))),
        )
        old.rename(self.file(image))
        self.learn()

    def delete(self):
        self.file(image := self.spare_file()).unlink()
        del self.folders[image]
        self.learn(sync=True)

    def edit(self):
        names, workdir = sorted(set(self.past[-1].labels.values())), self.root / "model"
        self.count += 1
        (one, other), new = self.random.sample(names, 2), f"name{self.count}"
        kind = self.random.choice(["rename", "merge", "forget"][: 3 if len(names) > 2 else 1])
        arguments, changes = {
            "rename": ([one, new], {one: new}),
            "merge": ([[one], other], {one: other}),
            "forget": ([one], {one: None}),
        }[kind]
        getattr(aspil_jax, kind)(workdir, *arguments)
        self.revise().relabel(changes)

    def forget_file(self):
        if (image := self.spare_file()) in self.past[-1].labels:
            aspil_jax.forget(self.root / "model", self.file(image))
            now = self.revise()
            now.removed[image] = now.labels.pop(image)

    def undo(self):
        if len(self.past) > 2:
            aspil_jax.undo(self.root / "model")
            self.undone.append(self.past.pop())

    def redo(self):
        if self.undone:
            aspil_jax.redo(self.root / "model")
            self.past.append(self.undone.pop())


@pytest.mark.parametrize("width", [500, 16], ids=["dual", "updated"])
@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_gives_the_model_of_the_corrected_data(teach, tmp_path, seed, width):
    def taught(*data, **options):
        return teach(*data, overrides={"ranpac.width": width}, **options)

    shop = Shop(tmp_path, taught, seed + width)
    for digit in [0, 1, 2, 3] * 2:
        shop.add_files(f"folder{digit}", digit)
    shop.learn()
    actions = [shop.grow, shop.move, shop.delete, shop.forget_file, shop.redo, shop.learn]
    for step in range(1, 25):
        (action := shop.random.choice([*actions, *[shop.edit, shop.undo] * 2]))()
        labels, model = shop.past[-1].labels, aspil_jax.load(tmp_path / "model")
        assert counts_of(tmp_path / "model") == Counter(labels.values()), action.__name__
        if step % 6 == 0:
            images = np.concatenate([digit_images(digit, [place]) for digit, place in labels])
            assert_same_answers(model, taught(images, labels.values(), workdir=str(step)))
    aspil_jax.prune(tmp_path / "model")
    assert_same_answers(aspil_jax.load(tmp_path / "model"), model)
