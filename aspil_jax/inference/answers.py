"""A model's answers on labelled images, and the scores that `eval` prints."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from aspil_jax.data import copies, near_copies
from aspil_jax.data.decoding import Decoder, with_progress
from aspil_jax.data.filed_images import origin_of
from aspil_jax.data.given_images import Source, name_of
from aspil_jax.data.images import keys_of
from aspil_jax.data.known_images import Entry, ImageHash, KnownImages, Origin, Use
from aspil_jax.data.labelled import labelled
from aspil_jax.data.photo_groups import links_of, shares_of
from aspil_jax.data.splits import Splits
from aspil_jax.errors import InputError
from aspil_jax.incremental.class_table import classes_meant, former_names
from aspil_jax.incremental.metrics import Scores, top_probabilities
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import bulleted, note, plural


class Answers(NamedTuple):
    sources: list[Source]
    labels: np.ndarray
    shares: np.ndarray  # so that a photo's near copies count once in an interval; 0 if unscored
    predicted: np.ndarray
    probabilities: np.ndarray  # of the predicted classes
    features: np.ndarray
    scored_on: str

    def with_logits(self, chosen: np.ndarray, logits: np.ndarray) -> "Answers":
        """Returns a copy in which the `chosen` images are answered by `logits`."""
        predicted, probabilities = self.predicted.copy(), self.probabilities.copy()
        predicted[chosen], probabilities[chosen] = logits.argmax(1), top_probabilities(logits)
        return self._replace(predicted=predicted, probabilities=probabilities)

    def record(self, snapshot: TaskSnapshot) -> dict[str, Any]:
        scores = Scores.of(self.predicted, self.labels, snapshot.task_sizes, None, self.shares > 0)
        photos = np.bincount(self.labels, self.shares, len(scores.total))
        scores = dataclasses.replace(scores, photos=photos)
        return evaluation_record(snapshot, scores, self.scored_on)


class _Seen(NamedTuple):
    source: Source
    shown: str  # in messages
    name: str  # of its class
    origin: Origin
    entry: Entry | None  # if the model was given the image before
    answer: tuple[int, float, np.ndarray]  # the predicted class, its probability, and the features


def answers_on(
    predictor: Predictor,
    images: Any,
    labels: Any,
    skip_unreadable: bool,
    layout: str = "auto",
    path_column: str = "",
    label_column: str = "",
) -> Answers:
    """Answers the held-out split of a folder or a list, or all images if there is none.

    Names follow the model's edits, as they do in `learn`.
    """
    snapshot = predictor.snapshot
    names, former = snapshot.class_names, former_names(snapshot.results["edits"])
    splits = labelled(images, labels, {*names, *former}, layout, path_column, label_column)
    given = splits.held_out or splits.train
    label_of = {name: label for label, name in enumerate(names)}
    usable = {*names, *(name for name, now in former.items() if label_of.keys() & now)}
    if unknown := sorted({name for _, name in given} - usable):
        classes = plural(len(unknown), "class", "classes")
        note(f"Leaving out {classes} that the model has not learned:{bulleted(unknown)}")
    read = _seen(predictor, splits, usable, skip_unreadable)
    meant = classes_meant(
        names, former, ((one.name, [one.entry.name] if one.entry else []) for one in read)
    )
    scored = [
        one._replace(name=name)
        for one in read
        if (name := meant[one.name])
        and name in label_of
        and not (one.entry and one.entry.use == Use.REMOVED)
    ]
    if not scored:
        what = images if labels is None else "The data"
        raise InputError(f"{what} has no image of a class that the model has learned.")
    placed = (copies.Placed(one.origin.digest, one.name, 0, one.shown) for one in scored)
    copies.warn_of_misplaced_copies(placed, "At most one of its labels can be scored as right.")
    shares, is_taught = _shares(
        [Entry(one.origin, one.name, Use.VALIDATION) for one in scored], snapshot
    )
    is_taught |= [bool(one.entry and one.entry.use <= Use.TRAINED) for one in scored]
    if is_taught.any() and not snapshot.is_of_an_experiment:
        consequence = "They are not scored" if splits.held_out else "So the accuracy is too high"
        shares = shares * ~is_taught if splits.held_out else shares
        note(
            f"The model was given {is_taught.sum():,} of these images before, or near copies or "
            f"the same groups. {consequence}."
        )
    answers = zip(*(one.answer for one in scored), strict=True)
    predicted, probabilities, features = map(np.array, answers)
    return Answers(
        [one.source for one in scored],
        np.array([label_of[one.name] for one in scored]),
        shares,
        predicted,
        probabilities,
        features,
        splits.scored_on if splits.held_out else "given",
    )


def _seen(
    predictor: Predictor, splits: Splits, names: set[str], skip_unreadable: bool
) -> list[_Seen]:
    """Answers the images that are given under one of `names`."""
    snapshot, given, seen = predictor.snapshot, splits.held_out or splits.train, []
    kept = snapshot.known.entries(snapshot.class_names)
    known = {entry.origin.digest: entry for entry in kept if entry.use != Use.IGNORED}
    features_of, decoder = _encoded_before(snapshot), Decoder(snapshot.reading)
    wanted = [(source, place) for place, (source, name) in enumerate(given) if name in names]
    for pixels, places, digests in decoder.batches(with_progress(wanted)):
        entries = [
            known.get(digest) or known.get(ImageHash(image).digest)
            for image, digest in zip(pixels, digests, strict=True)
        ]
        stored = [features_of.get(entry.origin.key) if entry else None for entry in entries]
        features, logits = predictor.of_kept(_completed(stored, pixels, predictor))
        answers = zip(logits.argmax(1), top_probabilities(logits), features, strict=True)
        for n, (place, answer) in enumerate(zip(places, answers, strict=True)):
            source, name = given[place]
            origin = origin_of(source, pixels[n], digests[n], splits)
            seen.append(_Seen(source, name_of(source, place), name, origin, entries[n], answer))
    decoder.report(skip_unreadable)
    return seen


def _shares(scored: list[Entry], snapshot: TaskSnapshot) -> tuple[np.ndarray, np.ndarray]:
    """Returns each image's share of its group, and whether the model trained on that group."""
    names = snapshot.class_names
    entries = {
        (e.origin.digest, e.name): e for e in snapshot.known.entries(names) if e.origin.sketch
    }
    for entry in scored:
        first = entries.setdefault((entry.origin.digest, entry.name), entry)
        origin = first.origin._replace(group=entry.origin.group or first.origin.group)
        entries[entry.origin.digest, entry.name] = first._replace(origin=origin)
    every = KnownImages().with_entries(entries.values(), names).with_copies_found(snapshot.known)
    groups = near_copies.connected(len(entries), links_of(every))
    place_of = {key: place for place, key in enumerate(entries)}
    places = [place_of[entry.origin.digest, entry.name] for entry in scored]
    is_taught = np.isin(groups[places], groups[every.uses <= Use.TRAINED])
    return shares_of(every.labels[places], groups[places]), is_taught


def _encoded_before(snapshot: TaskSnapshot) -> dict[int, np.ndarray]:
    """Returns the features that the snapshot keeps, by their key."""
    if not snapshot.encoder or not snapshot.held_out_set:
        return {}
    kept = snapshot.memory.joined(snapshot.held_out_set.held_out).images
    return dict(zip(keys_of(kept).tolist(), kept, strict=True))


def _completed(
    stored: list[np.ndarray | None], pixels: np.ndarray, predictor: Predictor
) -> np.ndarray:
    """Returns the images as a snapshot would keep them, and encodes only those not `stored`."""
    if not predictor.encoding:
        return pixels
    new = iter(predictor.encoding.computed(pixels[[one is None for one in stored]]))
    return np.array([next(new) if one is None else one for one in stored])


def evaluation_record(snapshot: TaskSnapshot, scores: Scores, scored_on: str) -> dict[str, Any]:
    """Returns the scores in the form that `eval --format=json` prints."""
    scored = {name: label for label, name in enumerate(snapshot.class_names) if scores.total[label]}
    per_class = scores.per_class
    return {
        "task": snapshot.task,
        "scored_on": scored_on,
        "images": round(float(scores.total.sum())),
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
