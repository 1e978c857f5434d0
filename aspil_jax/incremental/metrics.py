"""Accuracy and forgetting (equations 12 to 15), in percent; None where no image was scored."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Accuracy = float | None
Interval = dict[str, float]  # "images", and the "low" and "high" ends of a 95% interval

LEFT_OUT = "left-out"  # the `scored_on` of a leave-one-out test
HELD_OUT = "held-out"  # that of images which `learn` set apart, or of a mix
_CONFIDENCE_BINS = 15
_DEVIATIONS = 1.96


@dataclasses.dataclass(frozen=True)
class Scores:
    """The count of test images in each class, and of those that were classified correctly."""

    correct: np.ndarray
    total: np.ndarray
    task_sizes: Sequence[int]
    weights: np.ndarray  # by class: how many images each of its images stands for
    photos: np.ndarray | None = None  # by class: how many of its images are independent, if not all

    @classmethod
    def of(
        cls,
        predicted: np.ndarray,
        labels: np.ndarray,
        task_sizes: Sequence[int],
        full_counts: np.ndarray | None = None,
        shares: np.ndarray | None = None,
    ) -> "Scores":
        """Counts the correct predictions in each class.

        With `full_counts`, the images are a sample of a test set that has those class sizes.
        With `shares`, each counts as that much of an image.
        """
        classes = sum(task_sizes)
        shares = np.ones(len(labels)) if shares is None else shares
        correct = np.bincount(labels, shares * (predicted == labels), classes)
        total, counts = np.bincount(labels, shares, classes), np.bincount(labels, minlength=classes)
        weights = (counts if full_counts is None else full_counts) / np.maximum(counts, 1)
        return cls(correct, total, task_sizes, weights)

    @classmethod
    def of_confusion(cls, counts: np.ndarray, task_sizes: Sequence[int]) -> "Scores":
        return cls(counts.diagonal(), counts.sum(1), task_sizes, np.ones(len(counts)))

    def _pooled(self, first: int, stop: int | None) -> Accuracy:
        weights = self.weights[first:stop]
        total = weights @ self.total[first:stop]
        return float(100 * (weights @ self.correct[first:stop]) / total) if total else None

    def interval(self, first: int = 0, stop: int | None = None) -> Interval | None:
        """Returns Wilson's interval for the accuracy on the classes in `[first, stop)`."""
        if (accuracy := self._pooled(first, stop)) is None:
            return None
        weights = self.weights[first:stop]
        total = (self.total if self.photos is None else self.photos)[first:stop]
        count = float((weights @ total) ** 2 / (weights**2 @ total))  # Kish's effective size
        share, prior = accuracy / 100, _DEVIATIONS**2 / count
        spread = math.sqrt(prior * (max(share * (1 - share), 0) + prior / 4))
        low, high = (100 * (share + prior / 2 + side * spread) / (1 + prior) for side in (-1, 1))
        return {"images": round(float(total.sum())), "low": max(0.0, low), "high": min(100.0, high)}

    @property
    def accuracy(self) -> Accuracy:
        """The accuracy on all classes (equation 12), pooled over images as tasks vary in size."""
        return self._pooled(0, len(self.total))

    @property
    def old_accuracy(self) -> Accuracy:
        return self._pooled(0, sum(self.task_sizes[:-1]))

    @property
    def per_task(self) -> list[Accuracy]:
        return list(itertools.starmap(self._pooled, self._task_bounds))

    @property
    def task_intervals(self) -> list[Interval | None]:
        return list(itertools.starmap(self.interval, self._task_bounds))

    @property
    def _task_bounds(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(itertools.accumulate(self.task_sizes, initial=0)))

    @property
    def per_class(self) -> list[Accuracy]:
        return [self._pooled(label, label + 1) for label in range(len(self.total))]


class Answered(NamedTuple):
    """A model's logits for its test images."""

    logits: np.ndarray  # [images, classes]
    labels: np.ndarray
    scored_on: str
    shares: np.ndarray | None = None  # these two as `Scores.of` takes them
    full_counts: np.ndarray | None = None

    def scores(self, task_sizes: Sequence[int], predicted: np.ndarray | None = None) -> Scores:
        predicted = self.logits.argmax(1) if predicted is None else predicted
        return Scores.of(predicted, self.labels, task_sizes, self.full_counts, self.shares)

    @property
    def confusion(self) -> np.ndarray:
        """The [true class, predicted class] counts."""
        counts = np.zeros((self.logits.shape[1],) * 2)
        shares = 1 if self.shares is None else self.shares
        np.add.at(counts, (self.labels, self.logits.argmax(1)), shares)
        return counts


def first_comparable(kinds: Sequence[str]) -> int:
    """Returns the index of the task from which on all were scored on the same kind of images."""
    return max((task for task, kind in enumerate(kinds, 1) if kind != kinds[-1]), default=0)


def comparable(
    accuracy_matrix: Sequence[Sequence[Accuracy]], kinds: Sequence[str]
) -> list[Sequence[Accuracy]]:
    """Returns the matrix without the figures of another kind than its last row's."""
    first = first_comparable(kinds[: len(accuracy_matrix)])
    return [[None] * len(row) if n < first else row for n, row in enumerate(accuracy_matrix)]


def average_accuracy(accuracy_after_each_task: Sequence[Accuracy]) -> Accuracy:
    """Returns the mean accuracy over all tasks, the first one included (equation 13)."""
    scored = [value for value in accuracy_after_each_task if value is not None]
    return float(np.mean(scored)) if scored else None


def forgetting(accuracy_matrix: Sequence[Sequence[Accuracy]]) -> Accuracy:
    """Returns the earlier tasks' mean drop from best to last accuracy (equations 14 and 15)."""
    *earlier, last = accuracy_matrix
    drops = []
    for task, now in enumerate(last[:-1]):
        before = [value for row in earlier[task:] if (value := row[task]) is not None]
        if before and now is not None:
            drops.append(max(before) - now)
    return average_accuracy(drops) if earlier else 0.0


def backward_transfer(accuracy_matrix: Sequence[Sequence[Accuracy]]) -> Accuracy:
    """Returns the earlier tasks' mean change in accuracy since each was learned."""
    *earlier, last = accuracy_matrix
    pairs = [(row[-1], now) for row, now in zip(earlier, last, strict=False)]
    return average_accuracy(
        [now - then for then, now in pairs if then is not None and now is not None]
    )


def best_of_five(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns each image's label if it is among the five likeliest classes, and otherwise -1."""
    of_label = np.take_along_axis(logits, labels[:, None], 1)
    return np.where((logits >= of_label).sum(1) <= 5, labels, -1)


def best_in_true_task(
    logits: np.ndarray, labels: np.ndarray, task_sizes: Sequence[int]
) -> np.ndarray:
    """Returns each image's likeliest class among those of its own task."""
    tasks = np.repeat(np.arange(len(task_sizes)), task_sizes)
    return np.where(tasks == tasks[labels, None], logits, -np.inf).argmax(1)


def top_probabilities(logits: np.ndarray) -> np.ndarray:
    return 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)


def calibration_error(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """Returns the expected calibration error (Guo et al., 2017) of [images, classes] logits.

    It is the mean gap between top probability and accuracy, over bins of that probability.
    """
    if not len(labels):
        return None
    confidence = top_probabilities(logits)
    bins = np.ceil(confidence * _CONFIDENCE_BINS).astype(int)
    gaps = np.bincount(bins, confidence - (logits.argmax(1) == labels))
    return float(100 * np.abs(gaps).sum() / len(labels))
