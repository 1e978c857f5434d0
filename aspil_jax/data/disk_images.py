"""Decoded images that stay in a file, and are read as they are asked for."""

import dataclasses
import io
import math
import os
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

MOST_IN_MEMORY = 2**28  # bytes; a smaller set is simply held as an array


@dataclasses.dataclass(frozen=True, eq=False)
class PixelFile:
    """A file that starts with uint8 images of one shape, and two hashes of each.

    It is read and not mapped, because a map's pages count as the process's memory once touched.
    """

    stream: BinaryIO
    image_shape: tuple[int, ...]
    digests: np.ndarray  # uint64, as `ImageHash` gives them
    keys: np.ndarray  # uint64, as `keys_of` gives them
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def __del__(self) -> None:
        self.stream.close()

    def read_ahead(self, rows: np.ndarray) -> None:
        """Asks the system for all of the rows at once, so that the disk can overlap their reads."""
        size = math.prod(self.image_shape)
        if hasattr(os, "posix_fadvise") and not isinstance(self.stream, io.BytesIO):
            for row in rows.tolist():
                os.posix_fadvise(self.stream.fileno(), row * size, size, os.POSIX_FADV_WILLNEED)

    def read_into(self, image: np.ndarray, row: int) -> None:
        with self._lock:
            self.stream.seek(row * image.nbytes)
            if self.stream.readinto(image.data) != image.nbytes:  # type: ignore[attr-defined]
                raise OSError("The decoded images were cut short while in use. Repeat the command.")


class DiskImages(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a uint8 [count, height, width, 3] array, and holds only the images' row numbers.

    Indexing reads the images that it names, and iterating reads one at a time. Any other use as an
    array reads them all.
    """

    dtype, ndim = np.dtype(np.uint8), 4

    def __init__(self, file: PixelFile, rows: np.ndarray, held: np.ndarray | None = None) -> None:
        """A negative row `r` stands for `held[~r]`, an image that is not in the file."""
        self.file, self.rows = file, rows
        self.held = np.zeros((0, *file.image_shape), np.uint8) if held is None else held
        self.shape = (len(rows), *file.image_shape)
        self.nbytes = math.prod(self.shape)

    def part(self, selection: Any) -> "DiskImages":
        return DiskImages(self.file, self.rows[selection], self.held)

    def after(self, first: "np.ndarray | DiskImages") -> "DiskImages":
        """Returns the images of `first` and then these."""
        if isinstance(first, DiskImages) and first.file is self.file and not len(first.held):
            return DiskImages(self.file, np.r_[first.rows, self.rows], self.held)
        rows = ~np.arange(len(self.held), len(self.held) + len(first))
        held = np.concatenate([self.held, first]) if len(self.held) else np.asarray(first)
        return DiskImages(self.file, np.r_[rows, self.rows], held)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return np.asarray(self)[index]
        rows = np.asarray(self.rows[index])
        self.file.read_ahead(rows[rows >= 0])
        images = np.empty((rows.size, *self.shape[1:]), np.uint8)
        for image, row in zip(images, rows.ravel().tolist(), strict=True):
            if row < 0:
                image[:] = self.held[~row]
            else:
                self.file.read_into(image, row)
        return images.reshape(*rows.shape, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, DiskImages) for out in options.get("out", ())):
            return NotImplemented  # the file is never written to
        read = (one[:] if isinstance(one, DiskImages) else one for one in inputs)
        return getattr(ufunc, method)(*read, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def part_of(images: np.ndarray, selection: Any) -> np.ndarray:
    """Returns `images[selection]`, without reading those that are on disk."""
    return images.part(selection) if isinstance(images, DiskImages) else images[selection]
