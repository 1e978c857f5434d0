"""Tests a model in closed form on its own features, by leaving out one image at a time."""

import numpy as np

from aspil_jax.data.images import LabelledImages, content_key, places_in_class, unit_rows

_MOST_LEFT_OUT = 5000
_SAME_IMAGE_COSINE = 0.9995  # another device or precision moves an image's features by about 1%


def distinct_rows(kept: LabelledImages) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 [images, features] and labels without repeats, in an order set by content.

    The order is as good as random, and does not depend on how the images were grouped into tasks.
    """
    rows = kept.images.reshape(-1, kept.images.shape[-1])
    places = {
        (content_key(row), label): place
        for place, (row, label) in enumerate(zip(rows, kept.labels, strict=True))
    }
    order = [places[key] for key in sorted(places)]
    return rows[order].astype(np.float32), kept.labels[order]


def to_leave_out(labels: np.ndarray) -> np.ndarray:
    """Returns the indices of images whose class has others, taken from each class in turn."""
    in_turn = np.argsort(places_in_class(labels), stable=True)
    return in_turn[np.bincount(labels)[labels[in_turn]] > 1][:_MOST_LEFT_OUT]


def same_images(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Returns, for each of `features`, the index of the same image's in `kept`, or else -1."""
    if not len(kept):
        return np.full(len(features), -1)
    cosines = unit_rows(features) @ unit_rows(kept).T
    return np.where(cosines.max(1) >= _SAME_IMAGE_COSINE, cosines.argmax(1), -1)


class ClassMeans:
    def __init__(self, features: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._images = LabelledImages(features, labels)
        self._sums = np.zeros((classes, features.shape[1]), np.float32)
        np.add.at(self._sums, labels, features)
        self.directions = unit_rows(self._sums)

    def left_out_cosines(self) -> tuple[np.ndarray, LabelledImages]:
        """Returns each tested image's cosines to the means without it, and those images."""
        rows, own = tested = self._images.take(to_leave_out(self._images.labels))
        cosines, others = unit_rows(rows) @ self.directions.T, unit_rows(self._sums[own] - rows)
        cosines[np.arange(len(own)), own] = (unit_rows(rows) * others).sum(1)
        return cosines, tested
