"""Finds the encoder that `model.encoder` names, in a folder or on the Hugging Face Hub."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aspil_jax.errors import InputError, one_line
from aspil_jax.models import hub
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.encoders import (
    DEFAULT_ENCODER,
    DEFAULT_PARTS,
    ENCODERS,
    HUB_MODELS,
    USUAL_SIDE,
    HubModel,
    blend,
    mobilenet,
    vit_weights,
)
from aspil_jax.models.encoders.encoder import RESNET18, Encoder, EncoderShape
from aspil_jax.models.network import Network
from aspil_jax.models.variables import variable_declarations

_CONFIG, _PREPROCESSING = "config.json", "preprocessor_config.json"
_FAMILIES = "a DINOv2 of transformers, or a ViT, ResNet-18 or MobileNetV4-Conv-Small of timm"
_LARGEST_SIDE = 896  # attention needs memory in proportion to the fourth power of the side

Json = Mapping[str, Any]
Converter = Callable[[vit_weights.Tensors, int], Encoder]  # a side of 0 means the model's own


def load_encoder(name: str, image_size: int = 0) -> Encoder:
    """Returns the encoder of one of our names, a local folder, or a Hugging Face repository.

    It takes images of its own size, or of an `image_size` that is over `USUAL_SIDE`.
    """
    if image_size > _LARGEST_SIDE:
        raise InputError(f"An encoder takes a data.image_size of at most {_LARGEST_SIDE}.")
    side, folder = image_size if image_size > USUAL_SIDE else 0, Path(name).expanduser()
    if name == DEFAULT_ENCODER and not folder.is_dir():
        models = [HUB_MODELS[part] for part in DEFAULT_PARTS]
        places = "subfolders named " + " and ".join(DEFAULT_PARTS)
    elif any((folder / part).is_dir() for part in DEFAULT_PARTS):
        models, places = [_model(str(folder / part), True) for part in DEFAULT_PARTS], ""
    else:
        models, places = [_model(name, folder.is_dir())], "a folder named like the encoder"
    pages = " and ".join(f"https://huggingface.co/{model.repository}" for model in models)
    ways_out = (
        f"With no network, fetch the .json and .safetensors files of {pages} into {places}, and "
        "give the folder as --encoder=FOLDER. Or train from scratch, with --encoder=none."
    )
    first, *beside = (_loaded(model, side, ways_out) for model in models)
    if not beside:
        return first
    if not first.shape.blocks or not beside[0].shape.is_blend:
        raise InputError(f"The subfolders of {name} must hold the models that they are named for.")
    return _blend(first.shape, first.variables["params"] | beside[0].variables["params"])


def _model(name: str, is_folder: bool) -> HubModel:
    if is_folder:  # a copy of ours keeps its preprocessing
        if not Path(name).expanduser().is_dir():
            raise InputError(f"The encoder lacks its folder {name}.")
        return HUB_MODELS.get(Path(name).name, HubModel(name))._replace(repository=name)
    if name not in HUB_MODELS and not hub.is_repository(name):
        raise InputError(
            f"The encoder {name!r} is not one of {', '.join(ENCODERS)}, nor a Hugging Face "
            f"repository, nor a folder with {_CONFIG} and {hub.WEIGHTS}."
        )
    return HUB_MODELS.get(name, HubModel(name))


def _loaded(model: HubModel, side: int, ways_out: str) -> Encoder:
    import safetensors.numpy  # only an encoder needs it

    file = functools.partial(hub.model_file, model.repository, ways_out=ways_out)

    def preprocessing() -> Json:
        if model not in HUB_MODELS.values():  # ours have the defaults, and older caches lack it
            with contextlib.suppress(FileNotFoundError):
                return json.loads(file(_PREPROCESSING).read_bytes())
        return {}

    try:
        convert = _converter(json.loads(file(_CONFIG).read_bytes()), preprocessing)
        tensors = safetensors.numpy.load_file(file(hub.WEIGHTS))  # large, and so fetched last
        encoder = convert({key: np.asarray(t, np.float32) for key, t in tensors.items()}, side)
    except InputError:
        raise
    except Exception as error:  # safetensors has an error class of its own
        reason = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(
            f"Cannot use {model.repository} as an encoder ({reason}). Give {_FAMILIES}."
        ) from error
    if model.standardises_pixels:
        return encoder
    shape = dataclasses.replace(encoder.shape, pixel_mean=(0,) * 3, pixel_deviation=(1,) * 3)
    return Encoder(shape, encoder.variables)


def _converter(config: Json, preprocessing: Callable[[], Json]) -> Converter:
    """Returns the function that converts the model's weights. Raises if its config rules it out."""
    kind = config.get("model_type") or config["architecture"]
    if kind == "dinov2":
        heads, pixels = vit_weights.dinov2_heads(config), vit_weights.dinov2_pixels(preprocessing())
        return functools.partial(vit_weights.from_dinov2, heads, pixels)
    if "architecture" in config and kind.startswith("vit_"):
        heads = vit_weights.timm_heads(config)
        return functools.partial(vit_weights.from_timm, heads, config["pretrained_cfg"])
    if convert := {"resnet18": _resnet18, "mobilenetv4_conv_small": _mobilenet}.get(kind):
        return functools.partial(convert, config["pretrained_cfg"])
    raise ValueError(f"it is a {kind!r} model")


def _resnet18(pixels: Json, tensors: vit_weights.Tensors, side: int) -> Encoder:
    declarations = variable_declarations(Network(RESNET18))
    zeros = jax.tree.map(lambda declared: np.zeros(declared.shape, np.float32), declarations)
    variables = pretrained.overlaid(zeros, pretrained.converted(tensors, "The encoder", RESNET18))
    width = len(zeros["params"]["head"]["kernel"])
    return Encoder(EncoderShape(side or pixels["input_size"][-1], width), variables)


def _mobilenet(pixels: Json, tensors: vit_weights.Tensors, side: int) -> Encoder:
    params = {"mobilenet": mobilenet.from_timm(pixels, tensors)}
    return _blend(EncoderShape(side or pixels["input_size"][-1], 0), params)


def _blend(shape: EncoderShape, params: dict[str, Any]) -> Encoder:
    shape = dataclasses.replace(shape, width=blend.width_of(params), is_blend=True)
    return Encoder(shape, {"params": params})
