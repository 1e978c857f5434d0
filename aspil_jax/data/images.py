"""Images and labels, on the host."""

import hashlib
from typing import NamedTuple

import numpy as np

from aspil_jax.data.disk_images import DiskImages, part_of

_SAME_IMAGE_COSINE = 0.9995  # another device or precision moves an image's features by about 1%


def places_in_class(labels: np.ndarray) -> np.ndarray:
    """Returns, for each image, how many images of its class come before it."""
    order = np.argsort(labels, kind="stable")
    grouped = labels[order]
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return places


def content_key(array: np.ndarray) -> bytes:
    """Returns a 128-bit hash of an array's shape and values."""
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()[:16]


def keys_of(images: np.ndarray) -> np.ndarray:
    """Returns a uint64 hash of each image's values."""
    if isinstance(images, DiskImages) and not len(images.held):
        return images.file.keys[images.rows]
    shape = repr(images.shape[1:]).encode()
    hashes = b"".join(hashlib.sha256(shape + image.tobytes()).digest()[:8] for image in images)
    return np.frombuffer(hashes, ">u8").astype(np.uint64)


def unit_rows(features: np.ndarray) -> np.ndarray:
    """Returns [count, ...] features as float32 [count, features], each row of unit length."""
    rows = features.reshape(-1, features.shape[-1]).astype(np.float32, copy=False)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def same_images(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Returns, for each of `features`, the index of the same image's in `kept`, or else -1."""
    if not len(kept):
        return np.full(len(features), -1)
    cosines = unit_rows(features) @ unit_rows(kept).T
    return np.where(cosines.max(1) >= _SAME_IMAGE_COSINE, cosines.argmax(1), -1)


class LabelledImages(NamedTuple):
    """Images with their labels. A large set's are a `DiskImages`, which stay on disk."""

    images: np.ndarray  # uint8 [count, height, width, 3], or an encoder's [count, 1, 1, features]
    labels: np.ndarray  # int32 [count]

    def take(self, selection: np.ndarray | slice) -> "LabelledImages":
        return LabelledImages(part_of(self.images, selection), self.labels[selection])

    def in_memory(self) -> "LabelledImages":
        """Returns the images as an array, as a snapshot must hold them."""
        return self._replace(images=np.asarray(self.images))

    def of_classes(self, first: int, stop: int) -> "LabelledImages":
        """Returns the images whose labels lie in `[first, stop)`."""
        return self.take((self.labels >= first) & (self.labels < stop))

    def first_of_each_class(self, count: int) -> "LabelledImages":
        """Returns the first `count` images of each class, or all of them if `count` is 0."""
        return self.take(self.places_in_class() < count) if count else self

    def without_last(self, counts: np.ndarray | int) -> tuple["LabelledImages", "LabelledImages"]:
        """Splits off the last `counts` images of each class, and returns (the rest, those).

        `counts` is one number for all classes, or an array with one for each.
        """
        held = self.places_in_class() >= (np.bincount(self.labels) - counts)[self.labels]
        return self.take(~held), self.take(held)

    def joined(self, other: "LabelledImages") -> "LabelledImages":
        labels = np.concatenate([self.labels, other.labels])
        if isinstance(other.images, DiskImages):
            return LabelledImages(other.images.after(self.images), labels)
        return LabelledImages(np.concatenate([self.images, other.images]), labels)

    def places_in_class(self) -> np.ndarray:
        return places_in_class(self.labels)


class Dataset(NamedTuple):
    train: LabelledImages
    test: LabelledImages
    class_names: tuple[str, ...]  # by label
    scored_on: str = "test"  # what the user should call the `test` images
