"""Turns image files and arrays into RGB arrays of the one size that a model takes."""

import contextlib
import io
import itertools
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from aspil_jax.data.images import LabelledImages
from aspil_jax.errors import InputError, one_line
from aspil_jax.system.terminal import bulleted, note, plural, progress_bar


class Encoded(NamedTuple):
    """An image file's undecoded bytes, taken from an archive or a record."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


Source = str | os.PathLike[str] | Encoded | np.ndarray  # a file, or uint8 [height, width, 3]
Tag = TypeVar("Tag")

MAX_PIXELS = 300_000_000
MAX_BYTES = 4_000_000_000  # of pixels at the model's size; training holds several copies

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
_BATCH = 128
_THREADS = 4
_DRAFT_MARGIN = 4  # a large JPEG decodes at reduced size, but at least this times the model's


def as_sources(images: Any) -> list[Source]:
    """Returns the caller's images as a list. Raises unless they are paths or uint8 RGB arrays."""
    expected = "Images must be paths, or uint8 RGB arrays of shape (count, height, width, 3)"
    if isinstance(images, str | os.PathLike):
        return [images]
    if not isinstance(images, Iterable):
        raise InputError(f"{expected}, not {type(images).__name__}.")
    sources: list[Source] = [
        item if isinstance(item, str | os.PathLike) else np.asarray(item) for item in images
    ]
    for item in sources:
        if isinstance(item, np.ndarray) and not _is_rgb(item):
            raise InputError(f"{expected}; one image is {item.dtype} of shape {item.shape}.")
    return sources


def _is_rgb(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size > 0


def require_room(count: int, shape: tuple[int, ...], advice: str) -> None:
    """Raises unless `count` images of `shape` fit in `MAX_BYTES`. `advice` says what to do."""
    if count * math.prod(shape) > MAX_BYTES:
        raise InputError(
            f"{count:,} images of {shape[1]}x{shape[0]} pixels take over {MAX_BYTES / 1e9:g} GB. "
            f"{advice} a smaller data.image_size."
        )


def with_progress(items: Sequence[Tag]) -> Iterator[Tag]:
    with progress_bar("reading images", len(items)) as bar:
        for item in items:
            yield item
            bar.update()


def fitted_arrays(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns uint8 [count, height, width, 3] images, centre-cropped and resized to `shape`."""
    if images.shape[1:] == shape:
        return images
    return np.stack([_fitted(Image.fromarray(image), (shape[1], shape[0])) for image in images])


def decode_labelled(items: Sequence[tuple[Source, int]], side: int) -> LabelledImages:
    """Decodes (source, label) pairs in order, at `side` x `side`. Raises if any is unreadable."""
    decoder = Decoder((side, side, 3))
    require_room(len(items), decoder.shape, "Choose")
    images = np.empty((len(items), *decoder.shape), np.uint8)
    numbered = [(source, place) for place, (source, _) in enumerate(items)]
    for pixels, places in decoder.batches(with_progress(numbered)):
        images[places] = pixels
    decoder.report()
    return LabelledImages(images, np.array([label for _, label in items], np.int32))


class Decoder:
    """Decodes a batch at a time, and collects the files that it cannot read."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape  # (height, width, 3)
        self._problems: list[str] = []

    def batches(
        self, items: Iterable[tuple[Source, Tag]]
    ) -> Iterator[tuple[np.ndarray, list[Tag]]]:
        """Yields the readable images as uint8 [count, height, width, 3], with their tags."""
        remaining = iter(items)
        with ThreadPoolExecutor(_THREADS) as pool:
            while batch := list(itertools.islice(remaining, _BATCH)):
                with _without_pillow_checks():
                    decoded = [(pool.submit(self._decode, source), tag) for source, tag in batch]
                    outcomes = [(future.result(), tag) for future, tag in decoded]
                self._problems += [outcome for outcome, _ in outcomes if isinstance(outcome, str)]
                if read := [pair for pair in outcomes if isinstance(pair[0], np.ndarray)]:
                    yield np.stack([image for image, _ in read]), [tag for _, tag in read]

    def report(self, skip_unreadable: bool | None = None) -> None:
        """Lists the unreadable files: in a note if `skip_unreadable`, and otherwise in an error.

        Pass None if the caller has no --skip_unreadable flag for the error to suggest.
        """
        if not self._problems:
            return
        images, problems = plural(len(self._problems), "image"), bulleted(self._problems)
        if not skip_unreadable:
            way_out = "" if skip_unreadable is None else ", or pass --skip_unreadable"
            raise InputError(f"Cannot read {images}. Fix or remove each{way_out}.{problems}")
        note(f"Skipped {images} that cannot be read:{problems}")

    def _decode(self, source: Source) -> np.ndarray | str:
        """Returns the pixels, or a message that says why they cannot be read."""
        size = self.shape[1], self.shape[0]
        if isinstance(source, np.ndarray):
            return source if source.shape == self.shape else _fitted(Image.fromarray(source), size)
        try:
            return _fitted(_opened(source, size), size)
        except UnidentifiedImageError:
            return f"{source}: damaged, or in a format that must first be converted to JPEG or PNG"
        except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
            return f"{source}: {getattr(error, 'strerror', None) or one_line(error)}"


@contextlib.contextmanager
def _without_pillow_checks() -> Iterator[None]:
    """Turns off Pillow's pixel limit and its warnings.

    The limit refuses a phone's 200 megapixels, and the warnings name no file.
    """
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _stream(source: str | os.PathLike[str] | Encoded) -> BinaryIO:
    if isinstance(source, Encoded):
        return io.BytesIO(source.content)
    file = Path(source).expanduser()
    if not file.is_file():  # opening a pipe would wait for ever
        raise ValueError("not a file" if file.exists() else "no such file")
    return file.open("rb")


def _opened(source: str | os.PathLike[str] | Encoded, size: tuple[int, int]) -> Image.Image:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with _stream(source) as stream:
        image = Image.open(stream, formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
        image.draft(None, (_DRAFT_MARGIN * max(size),) * 2)
        ImageOps.exif_transpose(image, in_place=True)  # this also reads the pixels
    return _rgb(image)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("signed or 32-bit pixels; save it with 8 or 16 bits a channel")
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _fitted(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(ImageOps.fit(image, size, Image.Resampling.BICUBIC))
