"""The config that a new model gets."""

import pytest

import aspil_jax
from aspil_jax.config.values import with_overrides
from aspil_jax.models.encoders import DEFAULT_ENCODER
from aspil_jax.photos.settings import config_of


@pytest.mark.parametrize(
    ("overrides", "encoder", "method"),
    [
        ({}, DEFAULT_ENCODER, "ranpac"),
        ({"method": "simplecil", "data.fit": "pad"}, DEFAULT_ENCODER, "simplecil"),
        ({"ranpac.adapter": True, "train.batch_size": 8}, DEFAULT_ENCODER, "ranpac"),
        ({"model.encoder": "resnet18", "method": "wa"}, "resnet18", "wa"),
        ({"model.encoder": "none"}, "", "aspil"),
        ({"method": "icarl"}, "", "icarl"),
        ({"model.backbone": "resnet18"}, "", "aspil"),
        ({"train.epochs": 5}, "", "aspil"),
        ({"aspil.rate": 0.1}, "", "aspil"),
    ],
)
def test_a_new_model_has_the_encoder_unless_the_call_asks_for_training(overrides, encoder, method):
    config = config_of(None, None, overrides)
    assert (config.model.encoder, config.method) == (encoder, method)


@pytest.mark.parametrize("name", ["folder.py", "folder_encoder.py", "folder_pretrained.py"])
def test_a_new_model_neither_crops_nor_mirrors_nor_recolours_and_an_old_one_goes_on(name):
    config = config_of(None, file := aspil_jax.load_config(name), {})
    assert (config.data.fit != "crop", config.data.flip) == (True, False)
    assert "autoaugment" not in config.data.augment
    assert config_of(with_overrides(config, {"data.fit": "crop"}), file, {}).data.fit == "crop"


def test_a_model_on_an_earlier_default_encoder_goes_on_under_the_bundled_config():
    stored = config_of(None, None, {"model.encoder": "dinov2-small"})
    config = config_of(stored, aspil_jax.load_config("folder_encoder.py"), {})
    assert config.model.encoder == "dinov2-small"


def test_a_config_file_cannot_set_what_its_encoder_ignores():
    file = with_overrides(aspil_jax.load_config("folder_encoder.py"), {"train.epochs": "999"})
    with pytest.raises(aspil_jax.InputError, match=r"train\.epochs would have no effect"):
        config_of(None, file, {})
