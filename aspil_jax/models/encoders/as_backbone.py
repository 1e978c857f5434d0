"""Turns a pretrained ViT into a backbone that can be trained, and takes its adapters back."""

import dataclasses

import numpy as np
from flax import traverse_util

from aspil_jax.errors import InputError
from aspil_jax.models.backbones.pretrained import Weights
from aspil_jax.models.backbones.vit import ADAPTER
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.encoder import Encoder
from aspil_jax.models.network import PIXEL_DEVIATION, PIXEL_MEAN, Architecture


def as_backbone(
    encoder: Encoder, architecture: Architecture, has_adapters: bool = False
) -> tuple[Architecture, Weights]:
    """Returns `architecture` with the encoder as its backbone, and that backbone's weights."""
    shape, params = encoder.shape, dict(encoder.variables["params"])
    params.pop("mobilenet", None)
    if not shape.blocks:
        raise InputError(
            "ranpac.adapter and model.backbone=vit need the weights of a ViT, such as dinov2-small."
        )
    options = {name: getattr(shape, name) for name in ("side", "patch", "heads", "hidden")}
    options |= {"depth": shape.blocks, "has_adapters": has_adapters}
    architecture = dataclasses.replace(
        architecture,
        backbone="vit",
        width=params["class_token"].size,
        backbone_options=tuple(options.items()),
        fixed_statistics=False,
    )
    # The network standardises pixels in its own way, so the first layer makes up the difference.
    mean, deviation = 255 * np.array([shape.pixel_mean, shape.pixel_deviation], np.float32)
    scale, shift = np.tile([PIXEL_DEVIATION, PIXEL_MEAN - mean] / deviation, shape.patch**2)
    kernel, bias = params["patches"]["kernel"], params["patches"]["bias"]
    patches = {"kernel": scale[:, None] * kernel, "bias": bias + shift @ kernel}
    backbone = {"vit": params | {"patches": patches}}
    return architecture, traverse_util.flatten_dict({"params": {"backbone": backbone}})


def with_adapters_of(network: Tree, encoder: Encoder) -> Encoder:
    """Returns the encoder with the adapters that were trained in `network`'s variables."""
    trained = traverse_util.flatten_dict(network["params"]["backbone"]["vit"])
    adapters = {path: value for path, value in trained.items() if ADAPTER in path}
    params = traverse_util.flatten_dict(encoder.variables["params"]) | adapters
    return Encoder(encoder.shape, {"params": traverse_util.unflatten_dict(params)})
