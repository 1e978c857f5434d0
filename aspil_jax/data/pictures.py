"""Reads the whole upright picture from an image file.

Pillow reads most files. It cuts or misreads most of those with over 8 bits a channel, so they go to
libraries that return their samples. Pillow's settings belong to the host program, and stay as set.
"""

import contextlib
import functools
import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from aspil_jax.data.given_images import ImageBytes, Source
from aspil_jax.errors import one_line
from aspil_jax.system.terminal import plural

_FORMATS = ("PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM")
_NETPBM_HEADER = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*[\r\n])+(\d+)){3}")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
_NOT_UNSIGNED = "signed, floating-point or 32-bit pixels; save it with 8 or 16 bits a channel"


class Reserve(Protocol):
    def __call__(self, width: int, height: int, share: float = 1.0) -> None:
        """Makes room to decode `share` of a picture's pixels, or raises if it has too many."""


class Samples(NamedTuple):
    """A picture with more than 8 bits a channel."""

    values: np.ndarray  # uint16 [height, width, channels]
    mode: str  # Pillow's name for these channels
    bits: int = 0  # how many are in use, or 0 if the file does not say
    is_negative: bool = False  # as in a TIFF whose zero is white


def read_picture(source: Source, least_side: int, reserve: Reserve) -> Image.Image | Samples:
    """Returns the upright picture. A large JPEG is reduced, though not below `least_side`."""
    if isinstance(source, np.ndarray):
        reserve(source.shape[1], source.shape[0])
        return Image.fromarray(source)
    if isinstance(source, Image.Image):
        reserve(*source.size)
        copy = source.copy()
        copy.format = source.format
        return _from_pillow(copy)
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with _stream(source) as stream:
        start = stream.read(4096)
        stream.seek(0)
        if start.startswith(b"\xff\xd8\xff"):
            return _jpeg(stream, least_side, reserve)
        if start.startswith(b"\x89PNG\r\n\x1a\n"):
            return _png(stream, start, reserve)
        if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            return _tiff(stream, reserve)
        if (header := _NETPBM_HEADER.match(start)) and int(header[1]) > 255:
            return _deep_netpbm(stream, reserve)
        return _opened(stream, reserve)


def _stream(source: Path | ImageBytes) -> BinaryIO:
    if isinstance(source, ImageBytes):
        return io.BytesIO(source.content)
    if source.is_file():  # opening a pipe would wait for ever
        return source.open("rb")
    if source.exists():
        raise ValueError("not a file")
    raise ValueError("a link that leads to nothing" if source.is_symlink() else "no such file")


@functools.cache
def _add_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _opened(stream: BinaryIO, reserve: Reserve) -> Image.Image | Samples:
    _add_heif()
    image = Image.open(stream, formats=_FORMATS)
    reserve(*image.size)
    return _from_pillow(image)


def _from_pillow(image: Image.Image) -> Image.Image | Samples:
    image.load()
    with contextlib.suppress(Exception):  # damaged EXIF raises many kinds, and the pixels are sound
        ImageOps.exif_transpose(image, in_place=True)
    # Pillow's Netpbm reader gives 32-bit pixels, of which 16 are in use.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return Samples(np.asarray(image, np.uint16)[..., None], "L")
    if image.mode in ("I", "F"):
        raise ValueError(_NOT_UNSIGNED)
    return image


def _jpeg(stream: BinaryIO, least_side: int, reserve: Reserve) -> Image.Image | Samples:
    image = JpegImagePlugin.JpegImageFile(stream)  # `Image.open` refuses a phone's 200 megapixels
    width, height = image.size
    image.draft(None, (least_side, least_side))
    # A progressive file is held at full size until its last scan.
    reserve(width, height, 1.0 if "progressive" in image.info else (image.width / width) ** 2)
    return _from_pillow(image)


@contextlib.contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Says what a decoder's error means, since its own words speak of buffers and shapes."""
    try:
        yield
    except (ValueError, RuntimeError, LookupError, struct.error) as error:
        raise ValueError(f"damaged or cut short ({one_line(error)})") from error


def _png(stream: BinaryIO, start: bytes, reserve: Reserve) -> Image.Image | Samples:
    width, height, bits, colour_type = struct.unpack_from(">16xIIBB", start.ljust(26, b"\0"))
    if bits < 16 or not colour_type:
        # Pillow refuses sound pixels for a large or damaged profile or comment.
        with contextlib.suppress(UnidentifiedImageError, SyntaxError, ValueError):
            return _opened(stream, reserve)
    import imagecodecs

    reserve(width, height)
    stream.seek(0)
    with _blaming_the_file():
        values = np.atleast_3d(imagecodecs.png_decode(content := stream.read()))
    exif, orientation = Image.Exif(), 1
    with contextlib.suppress(Exception):  # the EXIF chunk may be missing or damaged
        exif.load(re.split(rb"eXIf(?=II|MM)", content)[1])
        orientation = exif[ExifTags.Base.Orientation]
    values, mode = _upright(values, orientation), _MODES[values.shape[2]]
    return Samples(values, mode) if bits == 16 else as_image(values, mode)


def _tiff(stream: BinaryIO, reserve: Reserve) -> Image.Image | Samples:
    import tifffile

    with _blaming_the_file():
        page = tifffile.TiffFile(stream).pages.first
    if np.max(page.bitspersample) <= 8:
        return _opened(stream, reserve)
    if page.dtype != np.uint16:
        raise ValueError(_NOT_UNSIGNED)
    colours = tifffile.PHOTOMETRIC(page.photometric).name
    mode = _tiff_mode(colours, page.samplesperpixel, page.extrasamples)
    reserve(page.imagewidth, page.imagelength * page.imagedepth)
    with _blaming_the_file():
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    bits = page.bitspersample if page.bitspersample < 16 or mode == "CMYK" else 0
    values = _upright(values[..., : len(mode)], page.tags.valueof(ExifTags.Base.Orientation, 1))
    return Samples(values, mode, bits, is_negative=colours == "MINISWHITE")


def _tiff_mode(colours: str, channels: int, extra_kinds: tuple[int, ...]) -> str:
    """Returns Pillow's name for a TIFF's channels, without those that are only padding."""
    base = {"MINISWHITE": "L", "MINISBLACK": "L", "RGB": "RGB", "SEPARATED": "CMYK"}.get(colours)
    # An extra channel is of no stated kind, premultiplied alpha, or alpha.
    alpha = {0: "", 1: "a"}.get(extra_kinds[0], "A") if extra_kinds else "A"
    if base and channels == len(base):
        return base
    if (base == "RGB" and channels > 3) or (base == "L" and channels == 2 and alpha):
        return base + alpha
    raise ValueError(
        f"a TIFF of over 8 bits with {plural(channels, 'channel')} in {colours}; save it as "
        "greyscale or RGB"
    )


def _deep_netpbm(stream: BinaryIO, reserve: Reserve) -> Samples:
    import netpbmfile

    file = netpbmfile.NetpbmFile(stream)
    reserve(file.width, file.height)
    with _blaming_the_file():
        values = file.asarray().reshape(-1, file.height, file.width, file.depth)[0]
    if file.maxval == 65535:
        return Samples(values.astype(np.uint16), _MODES[file.depth])
    levels = np.rint(np.arange(file.maxval + 1) / file.maxval * 65535).astype(np.uint16)
    return Samples(levels.take(values, mode="clip"), _MODES[file.depth], 16)


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def as_image(values: np.ndarray, mode: str) -> Image.Image:
    """Returns uint8 [height, width, channels] values as an image in `mode`."""
    return Image.frombytes(mode, values.shape[1::-1], np.ascontiguousarray(values).data)
