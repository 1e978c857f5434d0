"""The forms in which a caller may give images."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from aspil_jax.data.folders import images_under
from aspil_jax.errors import InputError, one_line


class ImageBytes(NamedTuple):
    """An image file's undecoded bytes, taken from an archive, a record or an upload."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


Source = Path | ImageBytes | Image.Image | np.ndarray  # an array is uint8 [height, width, 3]
OneImage = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray
Images = OneImage | Iterable[OneImage]

_EXPECTED = (
    "Images must be paths, bytes, open files, PIL images, or uint8 RGB arrays of shape (count, "
    "height, width, 3)"
)
_BYTES = (bytes, bytearray, memoryview)


def as_sources(images: Any) -> list[Source]:
    """Returns one image or several as a list. A folder stands for the images under it, sorted."""
    if isinstance(images, str | os.PathLike) and os.path.isdir(
        folder := os.path.expanduser(images)
    ):
        return list(images_under([Path(folder)]))
    if _is_one_image(images):
        return [_as_source(images, 0)]
    if not isinstance(images, Iterable) or isinstance(images, Mapping):
        raise InputError(f"{_EXPECTED}, not {type(images).__name__}.")
    return [_as_source(image, place) for place, image in enumerate(images)]


def name_of(source: Source, place: int) -> str:
    return str(source) if isinstance(source, Path | ImageBytes) else f"image {place}"


def _is_one_image(given: Any) -> bool:
    if isinstance(given, (str, os.PathLike, Image.Image, *_BYTES)) or hasattr(given, "read"):
        return True
    return len(getattr(given, "shape", "none")) in (0, 3)


def _as_source(image: Any, place: int) -> Source:
    if isinstance(image, str | os.PathLike):
        return Path(os.path.expanduser(image))
    if isinstance(image, _BYTES):
        return ImageBytes(f"image {place}", bytes(image))
    try:
        if isinstance(image, Image.Image):
            image.load()  # here, because several threads cannot read one file
            return image
        if hasattr(image, "read"):
            return _uploaded(image, place)
        array = np.asarray(image)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read image {place}: {one_line(error)}.") from error
    if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise InputError(f"{_EXPECTED}; one image is {array.dtype} of shape {array.shape}.")
    return array


def _uploaded(file: Any, place: int) -> ImageBytes:
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)  # as Pillow does; a web framework may have read it already
    if not isinstance(file, io.TextIOBase) and isinstance(content := file.read(), _BYTES):
        return ImageBytes(f"image {place}", bytes(content))
    raise ValueError('give a file that was opened in binary mode, "rb"')
