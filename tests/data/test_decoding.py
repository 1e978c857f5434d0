import io
import os
import threading
import time
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from decoded_images import COLOUR, GREY, SHAPE, SMOOTH, chunk, decoded, digest, saved
from PIL import Image
from tiny import ROOT

from aspil_jax import InputError
from aspil_jax.data import pixels
from aspil_jax.data.decoding import Decoder
from aspil_jax.data.pixels import Reading
from aspil_jax.system.budget import Budget


def grey16(order):
    return Image.fromarray((GREY[..., 0].astype(np.uint16) * 257).astype(f"{order}u2"))


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        *(
            (name, Image.fromarray(COLOUR), COLOUR)
            for name in ("a.PNG", "a.WebP", "a.bmp", "a.TIF", "a.ppm")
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
        ("16 bits.pgm", grey16("<"), GREY),
        ("grey.pgm", Image.fromarray(GREY[..., 0]), GREY),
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
    monkeypatch.setattr(pixels, "MAX_PIXELS", 400)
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
    decoder, limit = Decoder(Reading(SHAPE)), Image.MAX_IMAGE_PIXELS
    ((_, read, _),) = decoder.batches((file, file.name) for file in tmp_path.iterdir())
    assert (read, limit) == (["good.png"], Image.MAX_IMAGE_PIXELS)
    with pytest.raises(InputError, match=r"Cannot read 8 images.*--skip_unreadable") as refusal:
        decoder.report(skip_unreadable=False)
    for cause in [
        "cut.png: image file is truncated",
        "cut.jpg: image file is truncated",
        "phone.heic: ",
        "empty.jpg: damaged",
        "link.jpg: a link that leads to nothing",
        "pipe.jpg: not a file",
        "huge.png: 21x20 is over 400 pixels",
        "float.tif: signed, floating-point or 32-bit",
    ]:
        assert cause in str(refusal.value)


def test_a_phones_heic_is_read_upright():
    top, bottom = decoded(ROOT / "tests/fixtures/red_over_blue.heic")[[2, 13], 8].astype(int)
    np.testing.assert_allclose([top, bottom], [(200, 30, 30), (30, 30, 200)], atol=8)


@pytest.mark.parametrize(
    "metadata",
    [
        chunk(b"eXIf", b"IIU\0" + bytes(44)),
        chunk(b"iCCP", b"large\0\0" + zlib.compress(bytes(2_000_000))),
        chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2_000_000))),
        chunk(b"tEXt", b"Comment\0bad checksum")[:-1] + b"?",
    ],
    ids=["exif", "profile", "comment", "checksum"],
)
def test_awkward_metadata_does_not_hide_sound_pixels(metadata):
    png = saved(Image.fromarray(COLOUR))
    for place in (33, len(png) - 12):  # before the pixels, and after them
        np.testing.assert_array_equal(decoded(png[:place] + metadata + png[place:]), COLOUR)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_png_with_a_large_profile_is_read_as_one_without(mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(np.dstack([COLOUR, COLOUR[::-1, :, 0]])[:12]).convert(mode)
    awkward = saved(image, exif=exif, icc_profile=bytes(2_000_000))
    assert digest(awkward) == digest(saved(image, exif=exif))


@pytest.mark.parametrize("picture", [COLOUR, np.tile(COLOUR, (40, 3, 1))], ids=["fits", "tall"])
def test_a_digest_depends_on_the_pixels_alone(picture):
    image, exif = Image.fromarray(picture), Image.Exif()
    exif[0x0112] = 6
    turned = saved(Image.fromarray(np.rot90(picture)), exif=exif)
    forms = [picture, image, saved(image), saved(image, "bmp"), image.convert("RGBA"), turned]
    (only,) = {digest(form, fit=fit) for form in forms for fit in ("crop", "pad", "stretch")}
    assert 0 <= only < 2**64


def test_a_digest_sees_what_cropping_and_scaling_drop():
    tall, deep = np.tile(COLOUR, (3, 1, 1)), GREY[..., 0].astype(np.uint16) << 4
    retouched = tall.copy()
    retouched[0, 0, 0] ^= 1
    np.testing.assert_array_equal(decoded(tall), decoded(retouched))
    assert len({digest(one) for one in (tall, retouched, tall.reshape(16, 48, 3))}) == 3
    file, other = saved(Image.fromarray(deep)), saved(Image.fromarray(deep + 1))
    assert digest(file, bit_depth=12) == digest(file, bit_depth=16) != digest(other, bit_depth=16)


def test_padding_and_stretching_keep_what_a_crop_drops():
    tall = np.full((64, 16, 3), 100, np.uint8)
    tall[:16] = 250
    crop, pad, stretch = (decoded(tall, fit=fit)[..., 0] for fit in ("crop", "pad", "stretch"))
    assert (crop.max(), stretch[0].tolist()) == (100, [250] * 16)
    assert pad[0].tolist() == [0] * 6 + [250] * 4 + [0] * 6


def test_every_form_in_which_a_program_holds_an_image_gives_the_same_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a.png").write_bytes(png := saved(Image.fromarray(np.rot90(COLOUR)), exif=exif))
    (used := io.BytesIO(png)).read()
    with Image.open(tmp_path / "a.png") as image, open(tmp_path / "a.png", "rb") as file:
        for given in (png, bytearray(png), used, file, image, COLOUR):
            for form in (given, [given]):
                np.testing.assert_array_equal(decoded(form), COLOUR)
        assert image.getexif()[0x0112] == 6
    np.testing.assert_array_equal(decoded(tmp_path), COLOUR)


@pytest.mark.parametrize(
    "given",
    [None, 3, {"a": 1}, [None], [[1, [2]]], COLOUR / 255, COLOUR[..., 0], io.StringIO("a"), b"a"],
)
def test_what_is_not_an_image_is_an_input_error(given):
    with pytest.raises(InputError):
        decoded(given)


def test_large_images_are_decoded_one_at_a_time_and_small_ones_together(monkeypatch):
    monkeypatch.setattr(pixels, "_BEING_DECODED", Budget(4 * 16 * 16))
    fitted, together, held, crowds = pixels._fitted, threading.Barrier(4), [], []

    def watched(image, reading):
        if image.width == 16:
            together.wait(30)
        else:
            held.append(image)
            time.sleep(0.02)  # long enough for another thread to come in, if it may
            crowds.append(len(held))
            held.pop()
        return fitted(image, reading)

    monkeypatch.setattr(pixels, "_fitted", watched)
    large = Image.fromarray(np.tile(COLOUR, (3, 3, 1)))
    decoded([saved(Image.fromarray(COLOUR))] * 4)
    decoded([saved(large, kind) for kind in ("png", "jpeg", "tiff", "webp")] + [large] * 2)
    assert crowds == [1] * 6


def icon(mode, ink=255):
    """A square of `ink` on a transparent ground."""
    image = Image.new("RGBA", (64, 64))
    image.paste((ink, ink, ink, 255), (16, 16, 48, 48))
    return image.convert(mode)


def speckled(image):
    image.putpixel((20, 20), (0, 0, 0, 255))
    return image


@pytest.mark.parametrize(
    "given",
    [
        *(saved(icon(mode)) for mode in ("RGBA", "LA", "P")),
        *(saved(icon("RGBA"), kind) for kind in ("gif", "webp", "tiff")),
        saved(icon("RGBA").convert("L"), transparency=0),
        icon("RGBA", 245),
        speckled(icon("RGBA")),
        Image.fromarray(np.dstack([COLOUR, np.zeros((16, 16), np.uint8)])),
    ],
    ids=lambda _: "",
)
def test_a_picture_that_white_would_hide_is_refused(given):
    with pytest.raises(InputError, match="image 1: blank over white"):
        decoded([COLOUR, given])


@pytest.mark.parametrize(
    "image",
    [
        icon("RGBA", 0),
        icon("LA", 220),
        Image.fromarray(255 - COLOUR // 32).convert("RGBA"),
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (600, 600, 4), np.uint8)),
    ],
    ids=["black", "pale", "faint but opaque", "of several strips"],
)
def test_any_other_picture_is_put_over_white(image):
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    np.testing.assert_array_equal(decoded(saved(image)), decoded(np.asarray(flat)[..., :3]))


def test_a_heics_thumbnail_does_not_stand_in_for_it():
    picture = Image.fromarray(np.tile(COLOUR, (16, 16, 1)))
    pillow_heif.from_pillow(picture).save(file := io.BytesIO(), thumbnails=[128])
    assert digest(file) == digest(np.asarray(pillow_heif.open_heif(file)))


def test_threads_leave_the_hosts_settings_alone_and_a_jpeg_may_pass_pillows_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    jpeg, filters = saved(Image.fromarray(COLOUR), "jpeg"), list(warnings.filters)

    def settings_around_a_call(_):
        decoded([jpeg] * 20)
        return Image.MAX_IMAGE_PIXELS, list(warnings.filters)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(settings_around_a_call, range(12))) == [(100, filters)] * 12
