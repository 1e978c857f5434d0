"""A model's answers on labelled images, and the scores that `eval` prints."""

from typing import Any, NamedTuple

import numpy as np

from aspil_jax.data import copies
from aspil_jax.data.decoding import Decoder, with_progress
from aspil_jax.data.given_images import Source, name_of
from aspil_jax.data.known_images import ImageHash
from aspil_jax.data.labelled import labelled
from aspil_jax.errors import InputError
from aspil_jax.incremental.metrics import Scores, top_probabilities
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import bulleted, note, plural


class Answers(NamedTuple):
    sources: list[Source]
    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray  # of the predicted classes
    features: np.ndarray | None  # kept only under a closed-form head
    scored_on: str

    def with_logits(self, chosen: np.ndarray, logits: np.ndarray) -> "Answers":
        """Returns a copy in which the `chosen` images are answered by `logits`."""
        predicted, probabilities = self.predicted.copy(), self.probabilities.copy()
        predicted[chosen], probabilities[chosen] = logits.argmax(1), top_probabilities(logits)
        return self._replace(predicted=predicted, probabilities=probabilities)

    def record(self, snapshot: TaskSnapshot) -> dict[str, Any]:
        scores = Scores.of(self.predicted, self.labels, snapshot.task_sizes)
        return evaluation_record(snapshot, scores, self.scored_on)


def answers_on(
    predictor: Predictor, images: Any, labels: Any, skip_unreadable: bool, layout: str = "auto"
) -> Answers:
    """Answers the held-out split of a folder or a CSV file, or all images if there is none."""
    snapshot = predictor.snapshot
    splits = labelled(images, labels, snapshot.class_names, layout)
    given = splits.held_out or splits.train
    label_of = {name: label for label, name in enumerate(snapshot.class_names)}
    if unknown := sorted({name for _, name in given} - label_of.keys()):
        classes = plural(len(unknown), "class", "classes")
        note(f"Leaving out {classes} that the model has not learned:{bulleted(unknown)}")
    decoder, places, parts = Decoder(snapshot.reading), [], []
    hashes: list[ImageHash] = []
    known = [(source, place) for place, (source, name) in enumerate(given) if name in label_of]
    for pixels, in_batch, _ in decoder.batches(with_progress(known)):
        features, logits = predictor.of_pixels(pixels, use_cache=True)
        kept = features if snapshot.is_solved else features[:, :0]
        parts.append((logits.argmax(1), top_probabilities(logits), kept))
        places += in_batch
        hashes += map(ImageHash, pixels)
    decoder.report(skip_unreadable)
    if not places:
        what = images if labels is None else "The data"
        raise InputError(f"{what} has no image of a class that the model has learned.")
    read = [given[place] for place in places]
    placed = (
        copies.Placed(image.digest, name, 0, name_of(source, place))
        for image, (source, name), place in zip(hashes, read, places, strict=True)
    )
    copies.warn_of_misplaced_copies(placed, "At most one of its labels can be scored as right.")
    if snapshot.held_out_set and snapshot.command != "train":
        _note_known_images(hashes, snapshot)
    predicted, probabilities, features = map(np.concatenate, zip(*parts, strict=True))
    return Answers(
        [source for source, _ in read],
        np.array([label_of[name] for _, name in read]),
        predicted,
        probabilities,
        features if snapshot.is_solved else None,
        splits.scored_on if splits.held_out else "given",
    )


def evaluation_record(snapshot: TaskSnapshot, scores: Scores, scored_on: str) -> dict[str, Any]:
    """Returns the scores in the form that `eval --format=json` prints."""
    scored = {name: label for label, name in enumerate(snapshot.class_names) if scores.total[label]}
    per_class = scores.per_class
    return {
        "task": snapshot.task,
        "scored_on": scored_on,
        "images": int(scores.total.sum()),
        "accuracy": scores.accuracy,
        "per_task": scores.per_task,
        "per_class": {name: per_class[label] for name, label in scored.items()},
        "intervals": {
            "accuracy": scores.interval(),
            "per_task": scores.task_intervals,
            "per_class": {
                name: scores.interval(label, label + 1) for name, label in scored.items()
            },
        },
    }


def _note_known_images(hashes: list[ImageHash], snapshot: TaskSnapshot) -> None:
    assert snapshot.held_out_set
    if count := sum(map(bool, map(snapshot.held_out_set.known.finder(), hashes))):
        note(
            f"The model was given {count:,} of these images before. Any that it trained on make "
            "the accuracy too high."
        )
