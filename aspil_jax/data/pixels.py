"""Turns one image into the upright RGB pixels that a model takes."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from aspil_jax.data.given_images import Source
from aspil_jax.data.pictures import Samples, as_image, read_picture
from aspil_jax.system.budget import Budget

MAX_PIXELS = 300_000_000

_BEING_DECODED = Budget(50_000_000)  # pixels, in the whole process: four photos of 12 megapixels
_STRIP_PIXELS = 2**18  # a picture is worked on in strips, so that it is not copied whole
_DRAFT_MARGIN = 4  # a large JPEG decodes at reduced size, but at least this times the model's
_SENSOR_DEPTHS = (8, 10, 12, 14)
_NEARLY_WHITE = 240


class Reading(NamedTuple):
    """How a model reads its images. docs/config.md explains the `data` fields of the same names."""

    shape: tuple[int, ...]  # (height, width, 3)
    fit: str = "crop"
    bit_depth: int = 0
    layout: str = "auto"

    @classmethod
    def of(cls, data: Mapping[str, Any], shape: tuple[int, ...] = ()) -> "Reading":
        """Returns the settings in a config's `data` section."""
        given = {name: data[name] for name in cls._fields[1:]}
        return cls(shape or (data["image_size"], data["image_size"], 3), **given)


class Decoded(NamedTuple):
    pixels: np.ndarray
    kept_share: float  # of the picture, after any crop
    digest: int  # 64 bits, of the whole upright picture before it is cropped, resized or scaled


class UnstatedDepthError(ValueError):
    """A 16-bit picture seems to use only its low `bits`, and nothing says whether it does."""

    def __init__(self, largest: int, is_negative: bool) -> None:
        shade = "white" if is_negative else "black"
        super().__init__(f"nearly {shade}, with no value over {largest:,} of 65,535")
        self.bits = next(bits for bits in _SENSOR_DEPTHS if not largest >> bits)


def decode(source: Source, reading: Reading) -> Decoded:
    """Returns an image's pixels. It waits while other threads hold too many of their own."""
    if isinstance(source, np.ndarray) and source.shape == reading.shape:
        return Decoded(source, 1.0, _digest(source.shape[1::-1], [source.tobytes()]))
    with contextlib.ExitStack() as held:

        def reserve(width: int, height: int, share: float = 1.0) -> None:
            if width * height > MAX_PIXELS:
                raise ValueError(f"{width}x{height} is over {MAX_PIXELS:,} pixels")
            held.close()  # a second claim replaces the first
            held.enter_context(_BEING_DECODED.taking(round(share * width * height)))

        least_side = _DRAFT_MARGIN * max(reading.shape[:2])
        return _decoded(read_picture(source, least_side, reserve), reading)


def fitted_arrays(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns uint8 [count, height, width, 3] images, centre-cropped and resized to `shape`."""
    if images.shape[1:] == shape:
        return images
    return np.stack([_fitted(Image.fromarray(image), Reading(shape)) for image in images])


def _decoded(picture: Image.Image | Samples, reading: Reading) -> Decoded:
    if isinstance(picture, Samples):
        image = _rgb(_in_8_bits(picture, reading.bit_depth))
        values = (picture.values[top:bottom] for _, top, _, bottom in _strips(image))
        content = ((~one if picture.is_negative else one).astype("<u2").tobytes() for one in values)
    else:
        image = _rgb(picture)
        content = (image.crop(strip).tobytes() for strip in _strips(image))
    stretch = image.width * reading.shape[0] / (image.height * reading.shape[1])
    kept_share = min(stretch, 1 / stretch) if reading.fit == "crop" else 1.0
    return Decoded(_fitted(image, reading), kept_share, _digest(image.size, content))


def _strips(image: Image.Image) -> Iterator[tuple[int, int, int, int]]:
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield 0, top, image.width, min(top + rows, image.height)


def _digest(size: tuple[int, ...], content: Iterable[bytes]) -> int:
    state = hashlib.sha256(f"{size[0]}x{size[1]}".encode())
    for part in content:
        state.update(part)
    return int.from_bytes(state.digest()[:8])


def _in_8_bits(samples: Samples, bit_depth: int) -> Image.Image:
    """Returns the top 8 of the bits in use. Raises if it is unclear how many those are."""
    values, mode, stated_bits, is_negative = samples
    colours = values[..., : len(mode.rstrip("Aa"))]
    largest, bits = int(colours.max()), stated_bits or bit_depth
    if is_negative and not stated_bits and colours.min() > 65535 - largest:
        # It was inverted over all 16 bits, so the unused ones are set.
        largest, is_negative = 65535 - int(colours.min()), False
    # Multiples of 257 were widened from 8 bits, and are as dark as they look.
    if not bits and not largest >> max(_SENSOR_DEPTHS) and (colours % 257).any():
        raise UnstatedDepthError(largest, is_negative)
    bits = bits or 16
    if largest >> bits:
        raise ValueError(f"it has values up to {largest}, too large for data.bit_depth={bits}")
    narrow = np.empty(values.shape, np.uint8)
    np.right_shift(values, bits - 8, out=narrow, casting="unsafe")
    if samples.is_negative:
        narrow[..., 0] ^= 255
    if mode[-1] in "Aa" and values[..., -1].max() >> bits:  # the alpha has all 16 bits
        narrow[..., -1] = values[..., -1] >> 8
    image = as_image(narrow, mode)
    return image.convert(mode.upper()) if mode.endswith("a") else image


def _rgb(image: Image.Image) -> Image.Image:
    """Returns the picture over white. Raises if that hides what it shows."""
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    flat, levels = Image.new("RGB", image.size), np.zeros((4, 256), np.int64)
    for strip in _strips(image):
        part = image.crop(strip).convert("RGBA")
        levels += np.reshape(part.histogram(), (4, 256))
        flat.paste(Image.alpha_composite(Image.new("RGBA", part.size, "white"), part), strip)
    is_drawn, alphas = np.count_nonzero(levels) > 4, levels[3]
    if is_drawn and alphas[:255].any():
        visible = np.reshape(flat.histogram(), (3, 256))[:, :_NEARLY_WHITE].sum(1).max()
        if visible <= min(alphas[:128].sum(), alphas[128:].sum()) / 100:  # a speck does not count
            raise ValueError(
                "blank over white, which replaces its transparency; save it on a darker ground"
            )
    return flat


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
