"""Loading an encoder, its features, and their cache."""

import numpy as np
import pytest
from tiny import random_images
from tiny_vit import DINOV2, TIMM, dinov2_tensors, reference_features, timm_tensors, write_encoder

import aspil_jax
from aspil_jax.inference.encoding import Encoding
from aspil_jax.learners.course import encoding_of
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.storage.workdir import Workdir


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return load_encoder(str(write_encoder(tmp_path / "vit")))


@pytest.fixture
def computed(monkeypatch):
    """The number of images in each call that ran the encoder."""
    counts, compute = [], Encoding.computed
    monkeypatch.setattr(
        Encoding, "computed", lambda self, x: counts.append(len(x)) or compute(self, x)
    )
    return counts


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-3), ("bfloat16", 0.1)])
def test_the_features_are_those_of_a_plain_vit(encoder, precision, tolerance):
    images = random_images(5)
    features = Encoding(encoder, precision).computed(images)[:, 0, 0]
    error = np.abs(features - [reference_features(image) for image in images]).max()
    assert tolerance / 20 < error < tolerance  # so bfloat16 really is used


def test_both_libraries_files_give_the_same_encoder(encoder, tmp_path):
    assert (
        load_encoder(str(write_encoder(tmp_path, DINOV2, dinov2_tensors()))).digest
        == encoder.digest
    )


def test_a_folder_with_one_of_our_names_is_used_with_that_names_preprocessing(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(write_encoder(tmp_path / "vit-b16-21k").parent)
    shape = load_encoder("vit-b16-21k").shape
    assert (shape.width, shape.pixel_mean) == (48, (0, 0, 0))


def test_positions_for_large_images_are_resized_to_224_pixels(tmp_path):
    ramp = np.float32(np.arange(70).repeat(70))
    table = np.r_[np.float32(-1), ramp][None, :, None].repeat(48, 2)
    large = load_encoder(str(write_encoder(tmp_path, TIMM, timm_tensors() | {"pos_embed": table})))
    token, *patches = large.variables["params"]["positions"][:, 0]
    assert (large.image_shape, token) == ((224, 224, 3), -1)
    np.testing.assert_allclose(patches[::56], (np.arange(56) + 0.5) * 70 / 56 - 0.5, atol=0.15)


def test_a_larger_image_size_is_honoured_or_refused_by_name(tmp_path):
    folder = str(write_encoder(tmp_path))
    assert [load_encoder(folder, size).shape.side for size in (32, 224, 228)] == [8, 8, 228]
    assert len(load_encoder(folder, 228).variables["params"]["positions"]) == 1 + 57**2
    for size, message in [(230, "multiple of 4, such as 228 or 232"), (900, "at most 896")]:
        with pytest.raises(aspil_jax.InputError, match=f"data.image_size.*{message}"):
            load_encoder(folder, size)


def test_a_saved_model_keeps_its_encoders_size_whatever_its_config_holds(workdir):
    config = aspil_jax.load_config("folder_encoder.py")
    config.model.encoder, config.data.image_size = str(write_encoder(workdir.parent / "vit")), 448
    assert encoding_of(config, Workdir(workdir).snapshot()).encoder.shape.side == 8
    assert encoding_of(config, None).encoder.shape.side == 448


def test_the_digests_that_workdirs_hold_stay_valid():
    shape = EncoderShape(224, 384, 12, 14, 6, 1536)
    assert Encoder(shape, {"params": np.ones(3, "f")}).digest == "49aaa5972a2b46669d31d6f59ed6d7c0"


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"model_type": "bert"}, {}, "it is a 'bert' model"),
        ({}, {}, "it lacks 'architecture'"),
        (TIMM | {"global_pool": "avg"}, {}, "not a class token"),
        (TIMM | {"model_args": {}}, {}, "number of attention heads"),
        (TIMM, {"reg_token": np.zeros(1, "f")}, "it has reg_token"),
        (TIMM, {"pos_embed": np.zeros((1, 4, 48), "f")}, "a square of patches"),
    ],
)
def test_another_kind_of_model_is_refused_by_its_cause(tmp_path, config, tensors, message):
    with pytest.raises(aspil_jax.InputError, match=message):
        load_encoder(str(write_encoder(tmp_path, config, timm_tensors() | tensors)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dino", "not one of dinov2-mobilenet, dinov2-small"),
        ("nobody/nothing", "huggingface.co/nobody/nothing into a"),
    ],
)
def test_an_encoder_that_cannot_be_had_says_what_to_do(name, message):
    with pytest.raises(aspil_jax.InputError, match=message):
        load_encoder(name)  # the tests are offline


def test_each_image_is_encoded_once_for_each_encoder(encoder, computed, tmp_path):
    images = random_images(9)
    first = Encoding(encoder, "float32", tmp_path).cached(images[[0, 1, 2, 2]])
    again = Encoding(encoder, "float32", tmp_path).cached(images[::-1])
    np.testing.assert_array_equal(again[:-4:-1], first[:3])
    other = load_encoder(str(write_encoder(tmp_path, TIMM, timm_tensors(seed=1))))
    Encoding(other, "float32", tmp_path).cached(images)
    assert computed == [3, 6, 9]


def test_each_call_past_its_deadline_encodes_more_until_all_are_done(encoder, computed, tmp_path):
    images = random_images(200)
    for _ in range(2):
        with pytest.raises(aspil_jax.TimeLimitError):
            Encoding(encoder, "float32", tmp_path, deadline=0).with_progress(images)
    assert len(Encoding(encoder, "float32", tmp_path, deadline=0).with_progress(images)) == 200
    assert computed == [128, 72]


def test_a_damaged_cache_is_named_and_changes_no_feature(encoder, tmp_path):
    expected = Encoding(encoder, "float32", tmp_path).cached(random_images(2))
    (file,) = tmp_path.glob("*.sqlite")
    file.write_bytes(b"damaged" * 1000)
    with pytest.warns(UserWarning, match=file.name):
        np.testing.assert_array_equal(
            Encoding(encoder, "float32", tmp_path).cached(random_images(2)), expected
        )


def test_a_zeroed_row_of_the_cache_is_computed_again(encoder, tmp_path):
    expected = Encoding(encoder, "float32", tmp_path).cached(random_images(2))
    (file,) = tmp_path.glob("*.sqlite")
    file.write_bytes(file.read_bytes().replace(row := expected[0].tobytes(), bytes(len(row))))
    again = Encoding(encoder, "float32", tmp_path).cached(random_images(2))
    np.testing.assert_array_equal(again, expected)
