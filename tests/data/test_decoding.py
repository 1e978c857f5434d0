import os

import numpy as np
import pytest
from PIL import Image

from aspil_jax import InputError
from aspil_jax.data import decoding
from aspil_jax.data.decoding import Decoder

SHAPE = (16, 16, 3)
COLOUR = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
GREY = COLOUR[..., :1].repeat(3, -1)
SMOOTH = np.asarray(Image.fromarray(COLOUR[:2, :2]).resize((16, 16), Image.Resampling.BICUBIC))


def decoded(source):
    decoder = Decoder(SHAPE)
    batches = list(decoder.batches([(source, None)]))
    decoder.report()
    return batches[0][0][0]


def grey16(order):
    return Image.fromarray((GREY[..., 0].astype(np.uint16) * 257).astype(f"{order}u2"))


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        *(
            (name, Image.fromarray(COLOUR), COLOUR)
            for name in ("a.PNG", "a.WebP", "a.bmp", "a.TIF")
        ),
        ("grey.png", Image.fromarray(GREY[..., 0]), GREY),
        ("grey alpha.png", Image.fromarray(GREY[..., 0]).convert("LA"), GREY),
        ("palette.png", Image.fromarray(GREY[..., 0]).convert("P"), GREY),
        ("palette.gif", Image.fromarray(GREY[..., 0]).convert("P"), GREY),
        ("rgba.png", Image.fromarray(COLOUR).convert("RGBA"), COLOUR),
        ("clear.png", Image.new("RGBA", (16, 16), (9, 0, 0, 0)), np.full(SHAPE, 255)),
        ("cmyk.tiff", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("16 bits.png", grey16("<"), GREY),
        ("16 bits.tif", grey16("<"), GREY),
        ("16 bits big-endian.tif", grey16(">"), GREY),
        ("wide.png", Image.fromarray(np.pad(COLOUR, [(0, 0), (5, 5), (0, 0)])), COLOUR),
        ("tall.png", Image.fromarray(np.pad(COLOUR, [(9, 9), (0, 0), (0, 0)])), COLOUR),
    ],
)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name, image, expected):
    image.save(tmp_path / name, lossless=True)
    np.testing.assert_array_equal(decoded(tmp_path / name), expected)


@pytest.mark.parametrize(("mode", "side"), [("RGB", 64), ("CMYK", 64), ("RGB", 1600)])
def test_a_jpeg_of_any_size_gives_the_same_picture(tmp_path, mode, side):
    large = Image.fromarray(SMOOTH).resize((side, side), Image.Resampling.BICUBIC)
    large.convert(mode).save(tmp_path / "a.JPG", quality=95)
    assert np.abs(decoded(tmp_path / "a.JPG").astype(int) - SMOOTH).mean() < 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone(tmp_path, suffix, orientation, turns):
    exif, file = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    quality = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {"lossless": True}
    Image.fromarray(np.rot90(SMOOTH, turns)).save(file, exif=exif, **quality)
    assert np.abs(decoded(file).astype(int) - SMOOTH).mean() < 1


def test_a_rotated_grey_tiff_that_is_not_square_is_upright(tmp_path):
    wide = np.pad(GREY[..., 0], [(0, 0), (5, 5)])
    Image.fromarray(np.rot90(wide)).save(tmp_path / "a.tif", tiffinfo={0x0112: 6})
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif"), GREY)


def test_an_array_of_another_size_is_fitted_as_its_file_would_be(tmp_path):
    photo = np.random.default_rng(0).integers(0, 256, (40, 61, 3), np.uint8)
    Image.fromarray(photo).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decoded(photo), decoded(tmp_path / "a.png"))


def test_every_unreadable_file_is_listed_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 400)
    for name in ("good.png", "cut.png", "cut.jpg"):
        Image.fromarray(COLOUR).save(tmp_path / name)
    for name in ("cut.png", "cut.jpg"):
        os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 100)
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "link.jpg").symlink_to("gone.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    Image.new("RGB", (21, 20)).save(tmp_path / "huge.png")
    Image.new("F", (4, 4), 0.5).save(tmp_path / "float.tif")
    decoder, limit = Decoder(SHAPE), Image.MAX_IMAGE_PIXELS
    ((_, read),) = decoder.batches((file, file.name) for file in tmp_path.iterdir())
    assert (read, limit) == (["good.png"], Image.MAX_IMAGE_PIXELS)
    with pytest.raises(InputError, match=r"Cannot read 8 images.*--skip_unreadable") as refusal:
        decoder.report(skip_unreadable=False)
    for cause in [
        "cut.png: image file is truncated",
        "cut.jpg: image file is truncated",
        "phone.heic: damaged, or in a format that must first be converted",
        "empty.jpg: damaged",
        "link.jpg: no such file",
        "pipe.jpg: not a file",
        "huge.png: 21x20 is over 400 pixels",
        "float.tif: signed or 32-bit",
    ]:
        assert cause in str(refusal.value)
