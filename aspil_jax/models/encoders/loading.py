"""Finds the encoder that `model.encoder` names, in a folder or on the Hugging Face Hub."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aspil_jax.errors import InputError, one_line
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.encoders import ENCODERS, Published, vit_weights
from aspil_jax.models.encoders.encoder import RESNET18, Encoder, EncoderShape
from aspil_jax.models.network import Network
from aspil_jax.models.variables import channel_layout

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_FAMILIES = "a DINOv2 of transformers, or a ViT or ResNet-18 of timm"

Converter = Callable[[Mapping[str, Any], vit_weights.Tensors], Encoder]


def load_encoder(name: str) -> Encoder:
    """Returns the encoder of one of our names, a local folder, or a Hugging Face repository."""
    import safetensors.numpy  # only an encoder needs it

    if (folder := Path(name).expanduser()).is_dir():  # a copy of ours keeps its preprocessing
        published = ENCODERS.get(folder.name, Published(name))._replace(repository=name)
    else:
        published = ENCODERS.get(name, Published(name))
    try:
        config = json.loads(_file(published.repository, _CONFIG).read_bytes())
        convert = _converter(config)  # before the large download
        tensors = safetensors.numpy.load_file(_file(published.repository, _WEIGHTS))
        encoder = convert(config, {key: np.asarray(t, np.float32) for key, t in tensors.items()})
    except InputError:
        raise
    except Exception as error:  # safetensors has an error class of its own
        reason = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(
            f"Cannot use {name} as an encoder ({reason}). Give {_FAMILIES}."
        ) from error
    if published.standardises_pixels:
        return encoder
    shape = dataclasses.replace(encoder.shape, pixel_mean=(0,) * 3, pixel_deviation=(1,) * 3)
    return Encoder(shape, encoder.variables)


def _file(source: str, name: str) -> Path:
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise InputError(
            f"The encoder {source!r} is not one of {', '.join(ENCODERS)}, nor a Hugging Face "
            f"repository, nor a folder with {_CONFIG} and {_WEIGHTS}."
        )
    import huggingface_hub

    # The cached copy comes first, so that a machine with no network never waits for one.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, name), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # it raises many kinds, with no common base
        raise InputError(
            f"There is no folder {source}, and downloading it failed ({one_line(error)}). Check "
            f"the name and the network, and repeat the command. Or fetch {_CONFIG} and {_WEIGHTS} "
            f"from https://huggingface.co/{source} into a folder named like the encoder, and give "
            "that folder."
        ) from error


def _converter(config: Mapping[str, Any]) -> Converter:
    kind = config.get("model_type") or config["architecture"]
    if kind == "dinov2":
        return vit_weights.from_dinov2
    if "architecture" in config and kind.startswith("vit_"):
        return vit_weights.from_timm
    if kind == "resnet18":
        return _resnet18
    raise ValueError(f"it is a {kind!r} model")


def _resnet18(config: Mapping[str, Any], tensors: vit_weights.Tensors) -> Encoder:
    layout = channel_layout(Network(RESNET18))
    zeros = jax.tree.map(lambda declared: np.zeros(declared.shape, np.float32), layout)
    variables = pretrained.overlaid(zeros, pretrained.converted(tensors, "The encoder", RESNET18))
    side, width = config["pretrained_cfg"]["input_size"][-1], len(zeros["params"]["head"]["kernel"])
    return Encoder(EncoderShape(side, width), variables)
