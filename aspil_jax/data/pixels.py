"""Turns one image into the upright RGB pixels that a model takes.

Pillow's own settings belong to the host program, so nothing here changes them.
"""

import contextlib
import functools
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin

from aspil_jax.data.given_images import Encoded, Source

MAX_PIXELS = 300_000_000

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM")
_DRAFT_MARGIN = 4  # a large JPEG decodes at reduced size, but at least this times the model's
_JPEG_START = b"\xff\xd8\xff"
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Reading(NamedTuple):
    """How a model reads its images. docs/config.md explains the `data` fields of the same names."""

    shape: tuple[int, ...]  # (height, width, 3)
    fit: str = "crop"
    bit_depth: int = 0
    layout: str = "auto"
    path_column: str = ""
    label_column: str = ""

    @classmethod
    def of(cls, data: Mapping[str, Any], shape: tuple[int, ...] = ()) -> "Reading":
        """Returns the settings in a config's `data` section."""
        given = {name: data[name] for name in cls._fields[1:] if name in data}
        return cls(shape or (data["image_size"], data["image_size"], 3), **given)


class Decoded(NamedTuple):
    pixels: np.ndarray
    kept_share: float  # of the picture, after any crop
    brightest: int | None  # its largest value, if it has 16 bits a channel


def decode(source: Source, reading: Reading) -> Decoded:
    if isinstance(source, np.ndarray):
        if source.shape == reading.shape:
            return Decoded(source, 1.0, None)
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        image, deep = _upright(_copy(source)), None
    else:
        image, deep = _from_file(source, reading)
    # Netpbm's reader gives 32-bit pixels, of which 16 are in use.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        deep = np.asarray(image)
    elif image.mode in ("I", "F"):
        raise ValueError("signed or 32-bit pixels; save it with 8 or 16 bits a channel")
    brightest = None
    if deep is not None:
        brightest, bits = int(np.atleast_3d(deep)[..., :3].max()), reading.bit_depth or 16
        if brightest >> bits:
            raise ValueError(
                f"it has values up to {brightest}, too large for data.bit_depth={bits}"
            )
        image = Image.fromarray(np.minimum(deep >> (bits - 8), 255).astype(np.uint8))
    stretch = image.width * reading.shape[0] / (image.height * reading.shape[1])
    kept_share = min(stretch, 1 / stretch) if reading.fit == "crop" else 1.0
    return Decoded(_fitted(_rgb(image), reading), kept_share, brightest)


def fitted_arrays(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns uint8 [count, height, width, 3] images, centre-cropped and resized to `shape`."""
    if images.shape[1:] == shape:
        return images
    return np.stack([_fitted(Image.fromarray(image), Reading(shape)) for image in images])


@functools.cache
def _add_heif() -> None:
    import pi_heif

    pi_heif.register_heif_opener()


def _from_file(source: Path | Encoded, reading: Reading) -> tuple[Image.Image, np.ndarray | None]:
    """Returns the upright image, with its 16-bit values if it is in colour and has them."""
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with _stream(source) as stream:
        try:
            return _from_stream(stream, reading)
        except (OSError, ValueError, SyntaxError):
            stream.seek(0)
            if stream.read(len(_PNG_START)) != _PNG_START:
                raise
            return _from_stream(io.BytesIO(_without_metadata(stream.read())), reading)


def _from_stream(stream: BinaryIO, reading: Reading) -> tuple[Image.Image, np.ndarray | None]:
    image = _opened(stream)
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
    image.draft(None, (_DRAFT_MARGIN * max(reading.shape[:2]),) * 2)
    if image.format == "PPM" and image.tile[0][::3] == ("ppm", ("RGB", 65535)):
        stream.seek(image.tile[0].offset)  # Pillow would round these values to 8 bits
        values = np.frombuffer(stream.read(), ">u2", 3 * image.width * image.height)
        return image, values.reshape(image.height, image.width, 3)
    tiles = [_for_low_bytes(tile) for tile in image.tile]
    if tiles == image.tile:
        return _upright(image), None
    high, low = np.asarray(_upright(image), np.uint16), _opened(stream)
    low.tile = tiles
    return image, high << 8 | np.asarray(_upright(low))


def _for_low_bytes(tile: Any) -> Any:
    """Pillow reads only the high bytes of 16-bit colour; in the other byte order, the low ones."""
    packing, *others = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
    if not str(packing).startswith(("RGB;16", "RGBA;16")) or packing[-1] not in _OTHER_BYTE:
        return tile
    swapped = packing[:-1] + _OTHER_BYTE[packing[-1]]
    return tile._replace(args=(swapped, *others) if others else swapped)


def _stream(source: Path | Encoded) -> BinaryIO:
    if isinstance(source, Encoded):
        return io.BytesIO(source.content)
    if source.is_file():  # opening a pipe would wait for ever
        return source.open("rb")
    if source.exists():
        raise ValueError("not a file")
    raise ValueError("a link that leads to nothing" if source.is_symlink() else "no such file")


def _opened(stream: BinaryIO) -> ImageFile.ImageFile:
    stream.seek(0)
    if stream.read(len(_JPEG_START)) == _JPEG_START:
        stream.seek(0)
        return JpegImagePlugin.JpegImageFile(stream)  # `Image.open` refuses 200 megapixels
    _add_heif()
    return Image.open(stream, formats=_FORMATS)


def _without_metadata(png: bytes) -> bytes:
    """Returns a PNG with only those of these chunks that its pixels need.

    Pillow refuses a file for a large or damaged profile or comment.
    """
    chunks, start = [_PNG_START], 0
    while start < len(png):
        stop = start + 12 + int.from_bytes(png[start : start + 4])
        chunks += [png[start:stop]] if png[start + 4 : start + 8] in _PNG_PIXEL_CHUNKS else []
        start = stop
    return b"".join(chunks)


def _copy(image: Image.Image) -> Image.Image:
    copy = image.copy()
    copy.format = image.format
    return copy


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(Exception):  # damaged EXIF raises many kinds, and the pixels are sound
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _fitted(image: Image.Image, reading: Reading) -> np.ndarray:
    size, method = (reading.shape[1], reading.shape[0]), Image.Resampling.BICUBIC
    if reading.fit == "crop":
        return np.asarray(ImageOps.fit(image, size, method))
    if reading.fit == "pad":  # `ImageOps.pad` fails on a strip that would shrink to no pixels
        scale = min(size[0] / image.width, size[1] / image.height)
        inner = image.resize(
            (max(1, round(scale * image.width)), max(1, round(scale * image.height))), method
        )
        image = Image.new("RGB", size)
        image.paste(
            inner, (round((size[0] - inner.width) / 2), round((size[1] - inner.height) / 2))
        )
    return np.asarray(image.resize(size, method))
