"""A saved model, loaded for prediction, scoring and export."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from aspil_jax.data import folders
from aspil_jax.data.decoding import Decoder, Source, as_sources, with_progress
from aspil_jax.errors import InputError
from aspil_jax.incremental.metrics import Scores
from aspil_jax.inference import exports
from aspil_jax.inference.classifier import class_scores
from aspil_jax.inference.embedder import Embedder, Embedding
from aspil_jax.inference.encoding import Encoding
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.terminal import bulleted, note, plural

Images = str | os.PathLike[str] | Iterable[Source]


class Model:
    """The model after one task; `load` makes it.

    Its methods take paths of image files, or uint8 RGB arrays [count, height, width, 3]. An image
    of another size than `image_shape` is cropped to its centre and resized, as in training.
    """

    def __init__(self, snapshot: TaskSnapshot) -> None:
        self.class_names: list[str] = list(snapshot.results["class_names"])
        self.task: int = snapshot.task
        self.image_shape: tuple[int, ...] = snapshot.image_shape
        self._snapshot = snapshot
        self._embedder = Embedder(snapshot.architecture, snapshot.variables)
        precision = snapshot.config["train"].get("precision", "auto")
        self._encoding = snapshot.encoder and Encoding(snapshot.encoder, precision)

    def predict(self, images: Images) -> list[str]:
        """Returns each image's class name."""
        return [self.class_names[label] for label in self._rows(self._logits, images).argmax(1)]

    def predict_proba(self, images: Images) -> np.ndarray:
        """Returns [count, classes] probabilities, in the order of `class_names`."""
        logits = self._rows(self._logits, images)
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def features(self, images: Images) -> np.ndarray:
        """Returns [count, features] embeddings, each of unit length."""
        return self._rows(lambda pixels: self._embedding(pixels).features, images)

    def evaluate(
        self, data: str | os.PathLike[str], *, skip_unreadable: bool = False
    ) -> dict[str, Any]:
        """Scores a folder of class folders, and returns what `eval --format=json` prints."""
        splits = folders.class_folders(Path(data).expanduser())
        files = splits.held_out or splits.train
        label_of = {name: label for label, name in enumerate(self.class_names)}
        if unknown := sorted({name for _, name in files} - label_of.keys()):
            classes = plural(len(unknown), "class", "classes")
            note(f"Leaving out {classes} that the model has not learned:{bulleted(unknown)}")
        decoder, predicted, labels = Decoder(self.image_shape), [], []
        known = [(file, label_of[name]) for file, name in files if name in label_of]
        for pixels, true in decoder.batches(with_progress(known)):
            predicted += self._logits(pixels, use_cache=True).argmax(1).tolist()
            labels += true
        decoder.report(skip_unreadable)
        if not labels:
            raise InputError(f"{data} has no image of a class that the model has learned.")
        scores = Scores.of(np.array(predicted), np.array(labels), self._snapshot.task_sizes)
        return evaluation_record(
            self._snapshot, scores, splits.scored_on if splits.held_out else "given"
        )

    def export(self, file: str | os.PathLike[str]) -> None:
        """Writes the network without its free channels, for `jax.export.deserialize`."""
        exports.write(self._snapshot, Path(file).expanduser())

    def _embedding(self, pixels: np.ndarray, use_cache: bool = False) -> Embedding:
        """Predictions do not use the feature cache, which a server would fill without end."""
        if not self._encoding:
            return self._embedder(pixels)
        encode = self._encoding.cached if use_cache else self._encoding.computed
        return self._embedder(encode(pixels))

    def _logits(self, pixels: np.ndarray, use_cache: bool = False) -> np.ndarray:
        features, logits, *_ = self._embedding(pixels, use_cache)
        return class_scores(features, logits, len(self.class_names), self._snapshot.class_means)

    def _rows(self, compute: Callable[[np.ndarray], np.ndarray], images: Images) -> np.ndarray:
        sources = as_sources(images)
        if isinstance(images, np.ndarray) and images.shape[1:] == self.image_shape:
            return compute(images)
        decoder = Decoder(self.image_shape)
        rows = [compute(pixels) for pixels, _ in decoder.batches((one, None) for one in sources)]
        decoder.report()
        return np.concatenate(rows or [compute(np.zeros((0, *self.image_shape), np.uint8))])


def load(workdir: str | os.PathLike[str], task: int | None = None) -> Model:
    """Returns the model after `task`, by default the last one. It needs no training data."""
    return Model(Workdir(workdir).snapshot(task))


def evaluation_record(snapshot: TaskSnapshot, scores: Scores, scored_on: str) -> dict[str, Any]:
    """Returns the scores in the form that `eval --format=json` prints."""
    per_class = zip(snapshot.results["class_names"], scores.per_class, strict=True)
    return {
        "task": snapshot.task,
        "scored_on": scored_on,
        "images": int(scores.total.sum()),
        "accuracy": scores.accuracy,
        "per_task": scores.per_task,
        "per_class": {name: value for name, value in per_class if value is not None},
    }
