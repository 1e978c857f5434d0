"""Files with more than 8 bits a channel."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from decoded_images import COLOUR, GREY, SMOOTH, chunk, decoded, digest, saved
from PIL import Image, ImageOps

from aspil_jax import InputError


def tiff(values, photometric="rgb", **options):
    tifffile.imwrite(file := io.BytesIO(), values, photometric=photometric, **options)
    return file.getvalue()


def planar(values, **options):
    return tiff(np.moveaxis(values, -1, 0), planarconfig="separate", **options)


def netpbm(values, white=65535):
    header = f"P{values.ndim + 3}\n# a comment\n16 16\n{white}\n"
    return header.encode() + values.astype(">u2").tobytes()


def png(values):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def with_channel(values, value):
    return np.dstack([values, np.full((16, 16), value, np.uint16)])


def widened(picture, bits=16):
    return picture.astype(np.uint16) << (bits - 8) | 1


# Each takes a picture's values, and the value of white.
IN_GREY = {
    "png": lambda values, _: png(values),
    "png with alpha": lambda values, _: png(with_channel(values, 65535)),
    "pgm": lambda values, _: netpbm(values),
    "pil": lambda values, _: Image.fromarray(values),
    "tiff": lambda values, _: tiff(values, "minisblack"),
    "tiff with alpha": lambda v, white: tiff(
        with_channel(v, white), "minisblack", extrasamples=[2]
    ),
    "white is zero": lambda values, white: tiff(white - values, "miniswhite"),
    "inverted whole": lambda values, _: tiff(~values, "miniswhite", byteorder=">"),
}
IN_COLOUR = {
    "colour png": lambda values, _: png(values),
    "colour png with alpha": lambda values, _: png(with_channel(values, 65535)),
    "ppm": lambda values, _: netpbm(values),
    "colour tiff": lambda values, _: tiff(values, byteorder=">", bigtiff=True),
    "lzw": lambda values, _: tiff(values, compression="lzw", predictor=True),
    "planar": lambda values, _: planar(values),
    "planar tiles": lambda values, _: planar(values, tile=(16, 16), compression="zlib"),
    "padded": lambda values, _: tiff(with_channel(values, 0), extrasamples=[0]),
    "padded planar": lambda values, _: planar(with_channel(values, 65535), extrasamples=[0]),
    "alpha": lambda values, _: tiff(with_channel(values, 65535), extrasamples=[2]),
    "premultiplied": lambda values, white: tiff(with_channel(values, white), extrasamples=[1]),
}
WRITERS = IN_GREY | IN_COLOUR


def written(kind, bits):
    picture = COLOUR if kind in IN_COLOUR else GREY[..., 0]
    return WRITERS[kind](widened(picture, bits), 2**bits - 1), COLOUR if kind in IN_COLOUR else GREY


@pytest.mark.parametrize("kind", WRITERS)
def test_a_16_bit_file_gives_its_picture(kind):
    file, expected = written(kind, 16)
    np.testing.assert_array_equal(decoded(file), expected)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_sensors_values_in_a_16_bit_file_are_refused_and_then_read(bits, kind):
    file, expected = written(kind, bits)
    with pytest.raises(InputError, match=f"(?s)image 0: nearly.*data.bit_depth={bits}"):
        decoded(file)
    np.testing.assert_array_equal(decoded(file, bit_depth=bits), expected)
    with pytest.raises(InputError, match=r"too large for data.bit_depth=9"):
        decoded(file, bit_depth=9)


def test_one_dark_file_among_many_is_refused_with_advice_that_fits_them_all():
    others = [png(widened(COLOUR)), COLOUR] * 10
    with pytest.raises(InputError, match=r"(?s)read 2 images.*image 20: nearly black.*depth=12"):
        decoded([*others, png(widened(COLOUR, 12)), png(widened(COLOUR, 10))])


def test_a_picture_that_really_is_dark_is_read_as_it_is():
    dark = COLOUR // 8
    np.testing.assert_array_equal(decoded(png(widened(dark)), bit_depth=16), dark)
    np.testing.assert_array_equal(decoded(png(dark.astype(np.uint16) * 257)), dark)


@pytest.mark.parametrize("setting", [0, 12, 16])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_file_that_states_its_depth_needs_no_setting(bits, setting):
    values = widened(GREY[..., 0], bits)
    for file in (tiff(values, "minisblack", bitspersample=bits), netpbm(values, 2**bits - 1)):
        np.testing.assert_array_equal(decoded(file, bit_depth=setting), GREY)


def test_a_10_bit_heic_needs_no_setting():
    image = pillow_heif.from_bytes("RGB;16", (16, 16), widened(SMOOTH).tobytes())
    image.save(file := io.BytesIO(), quality=-1, chroma=444)
    assert np.abs(decoded(file).astype(int) - SMOOTH).mean() < 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_16_bit_file_is_turned_as_an_8_bit_one_is(orientation):
    exif, stored = Image.Exif(), COLOUR[:12]
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(
        Image.open(io.BytesIO(saved(Image.fromarray(stored), exif=exif)))
    )
    plain = png(widened(stored))
    for file in (
        tiff(widened(stored), extratags=[(0x0112, "H", 1, orientation)]),
        plain[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:],
    ):
        np.testing.assert_array_equal(decoded(file), decoded(upright))
        assert digest(file) == digest(png(widened(np.asarray(upright))))


def test_alpha_and_inks_are_read_as_in_8_bits():
    values = np.dstack([COLOUR // 2, COLOUR[::-1, :, 0] // 2 + 128])
    for options in ({"extrasamples": [1]}, {"extrasamples": [2]}, {"photometric": "separated"}):
        deep, shallow = (tiff(one, **options) for one in (widened(values), values))
        np.testing.assert_array_equal(decoded(deep), decoded(shallow))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (tiff(widened(COLOUR), "cielab"), "3 channels in CIELAB"),
        (tiff(widened(COLOUR), "minisblack", planarconfig="contig"), "3 channels in MINISBLACK"),
        (tiff(COLOUR.astype(np.int16)), "signed"),
        (tiff(COLOUR.astype(np.float16)), "floating-point"),
        (tiff(widened(COLOUR))[:-200], "damaged"),
        (tiff(widened(COLOUR), compression="lzw")[:-200], "damaged"),
        (png(widened(COLOUR))[:-200], "damaged"),
        (netpbm(widened(COLOUR))[:-200], "damaged"),
    ],
    ids=lambda _: "",
)
def test_a_file_that_cannot_be_read_rightly_is_refused_with_the_cause(file, cause):
    with pytest.raises(InputError, match=cause):
        decoded(file)
