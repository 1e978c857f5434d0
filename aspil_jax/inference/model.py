"""A saved model, loaded for prediction, scoring and export."""

import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, overload

import jax
import numpy as np

from aspil_jax.data.decoding import Decoder
from aspil_jax.data.given_images import Images, as_sources
from aspil_jax.errors import InputError, as_path
from aspil_jax.inference import DEFAULT_REJECTED_SHARE, exports
from aspil_jax.inference.answers import answers_on
from aspil_jax.inference.classifier import probabilities
from aspil_jax.inference.predictor import Predictor, Scored
from aspil_jax.models.network import Network
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir


class Classified(NamedTuple):
    label: str  # of the likeliest class, even if the image is unknown
    probability: float
    unknown: bool


class Model:
    """The model after one task; `load` makes it. Several threads may share one.

    Its methods take one image or several, each a path, bytes, an open file, a PIL image or a uint8
    RGB array. A folder stands for the images under it, sorted by path. Images are turned upright
    and fitted to `image_shape`, as in training.
    """

    def __init__(self, snapshot: TaskSnapshot) -> None:
        self.class_names: list[str] = list(snapshot.class_names)
        self.task: int = snapshot.task
        self.image_shape: tuple[int, ...] = snapshot.image_shape
        self._predictor = Predictor(snapshot)

    @property
    def module(self) -> Network:
        """The Flax module. `module.apply(variables, inputs)` returns its features and logits.

        The inputs are RGB values from 0 to 255, or an encoder's [batch, 1, 1, width] features.
        """
        return Network(self._network().architecture)

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        """A copy of the module's Flax variables, as NumPy arrays."""
        return jax.tree.map(np.array, self._network().variables)

    def _network(self) -> NetworkSnapshot:
        if not isinstance(snapshot := self._predictor.snapshot, NetworkSnapshot):
            raise InputError(
                "This model is a closed-form head on a frozen encoder, so it has no Flax module or "
                "variables. Use `features`, `predict_proba` or `export`."
            )
        return snapshot

    @overload
    def predict(self, images: Images, reject: None = None) -> list[str]: ...

    @overload
    def predict(self, images: Images, reject: float) -> list[str | None]: ...

    def predict(self, images: Images, reject: float | None = None) -> list[str] | list[str | None]:
        """Returns each image's class name, in a list.

        With `reject`, an image of no taught class gets None, as does about that share of the rest.
        """
        answers = self._classified(
            images, None if reject is None else self._predictor.threshold(reject)
        )
        return [None if answer.unknown else answer.label for answer in answers]

    def classify(self, images: Images, reject: float = DEFAULT_REJECTED_SHARE) -> list[Classified]:
        """Returns each image's `label`, its `probability`, and whether the image is `unknown`.

        About the share `reject` of the images of taught classes are unknown too. It may be 0.
        """
        return self._classified(images, self._predictor.threshold(reject) if reject != 0 else None)

    def _classified(self, images: Images, threshold: float | None) -> list[Classified]:
        are_unknown = self._predictor.are_unknown(*(scored := self._scored(images)), threshold)
        return [
            Classified(self.class_names[row.argmax()], float(row.max()), bool(is_unknown))
            for row, is_unknown in zip(probabilities(scored.logits), are_unknown, strict=True)
        ]

    def predict_proba(self, images: Images) -> np.ndarray:
        """Returns [count, classes] probabilities, in the order of `class_names`."""
        return probabilities(self._scored(images).logits)

    def features(self, images: Images) -> np.ndarray:
        """Returns [count, features] embeddings, each of unit length."""
        return self._scored(images).features

    def evaluate(
        self,
        data: Images,
        labels: Iterable[str | int] | None = None,
        *,
        skip_unreadable: bool = False,
        path_column: str = "",
        label_column: str = "",
    ) -> dict[str, Any]:
        """Returns what `eval --format=json` prints, for class folders, a CSV file or images."""
        columns = str(path_column), str(label_column)
        answers = answers_on(self._predictor, data, labels, skip_unreadable, "auto", *columns)
        return answers.record(self._predictor.snapshot)

    def export(
        self, file: str | os.PathLike[str], *, reject: float | None = None, int8: bool = False
    ) -> None:
        """Writes the model as ONNX if the name ends in `.onnx`, and otherwise for `jax.export`.

        `reject` sets the threshold of its output `unknown`, and is 0.05 by default. With `int8`,
        an ONNX file stores its weights in under a third of the room.
        """
        exports.write(self._predictor, as_path(file, "The file to write"), reject, int8)

    def _scored(self, images: Images) -> Scored:
        sources, score = as_sources(images), self._predictor.of_pixels
        if isinstance(images, np.ndarray) and images.shape[1:] == self.image_shape:
            return score(images)
        decoder = Decoder(self._predictor.snapshot.reading)
        parts = [score(batch.pixels) for batch in decoder.batches((one, None) for one in sources)]
        decoder.report()
        parts = parts or [score(np.zeros((0, *self.image_shape), np.uint8))]
        return Scored(*map(np.concatenate, zip(*parts, strict=True)))


def load(workdir: str | os.PathLike[str], task: int | None = None) -> Model:
    """Returns the model after `task`, by default the last one. It needs no training data."""
    return Model(Workdir(workdir).snapshot(task))
