"""Converts a ViT as transformers' DINOv2 or timm saves it into our own."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from aspil_jax.errors import InputError
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders import USUAL_SIDE
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape

Tensors = dict[str, np.ndarray]

_TIMM_HEAD_WIDTH = 64
_TIMM_SIZES = ("tiny", "small", "base", "large")  # those that have heads of that width
_UNUSED = ("head.", "classifier.", "mask_token")
_OF_A_PLAIN_DINOV2 = {
    "use_swiglu_ffn": False,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "qkv_bias": True,
    "num_channels": 3,
}
_DINOV2_AS_TIMM = {
    r"^(dinov2\.)?(embeddings\.)?": "",
    r"^position_embeddings": "pos_embed",
    r"^patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm": "norm",
    r"^encoder\.layer": "blocks",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def dinov2_heads(config: Mapping[str, Any]) -> int:
    """Returns the number of attention heads. Raises if the blocks are of another kind than ours."""
    for name, plain in _OF_A_PLAIN_DINOV2.items():
        if config.get(name, plain) != plain:
            raise ValueError(
                f"its config.json sets {name} to {config[name]}, which is not supported"
            )
    return config["num_attention_heads"]


def dinov2_pixels(preprocessing: Mapping[str, Any]) -> dict[str, list[float]]:
    """Returns the mean and deviation, for pixels from 0 to 1, in a preprocessor_config.json."""
    given = {name: value for name, value in preprocessing.items() if value is not None}
    mean = given.get("image_mean", (0.485, 0.456, 0.406))
    deviation = given.get("image_std", (0.229, 0.224, 0.225))
    if not given.get("do_normalize", True):
        mean, deviation = 0, 1
    white = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
    pixels = {"mean": mean, "std": deviation}
    return {name: (np.broadcast_to(value, 3) / white).tolist() for name, value in pixels.items()}


def timm_heads(config: Mapping[str, Any]) -> int:
    """Returns the number of attention heads, or 0 if it follows from the width."""
    heads = config.get("model_args", {}).get("num_heads", 0)
    if not heads and config["architecture"].split("_")[1] not in _TIMM_SIZES:
        raise ValueError("its config.json does not give the number of attention heads")
    if config.get("global_pool", "token") != "token":
        raise ValueError("its features are not a class token")
    return heads


def from_dinov2(heads: int, pixels: Mapping[str, Any], tensors: Tensors, side: int) -> Encoder:
    renamed = {}
    for name, value in tensors.items():
        for theirs, timms in _DINOV2_AS_TIMM.items():
            name = re.sub(theirs, timms, name)
        renamed[name] = value
    return _converted(heads, pixels, renamed, side)


def from_timm(heads: int, pixels: Mapping[str, Any], tensors: Tensors, side: int) -> Encoder:
    separate = {name: value for name, value in tensors.items() if ".qkv." not in name}
    for name in tensors.keys() - separate.keys():
        for part, value in zip(("query", "key", "value"), np.split(tensors[name], 3), strict=True):
            separate[name.replace("qkv", part)] = value
    heads = heads or tensors["cls_token"].size // _TIMM_HEAD_WIDTH
    return _converted(heads, pixels, separate, side)


def _converted(heads: int, pixels: Mapping[str, Any], tensors: Tensors, side: int) -> Encoder:
    """Returns the encoder with these tensors, which have timm's names. It uses them up."""
    patches = tensors["patch_embed.proj.weight"]
    width, patch, hidden = len(patches), patches.shape[-1], len(tensors["blocks.0.mlp.fc1.bias"])
    tensors["patch_embed.proj.weight"] = patches.transpose(0, 2, 3, 1).reshape(width, -1)
    if spare := side % patch:
        raise InputError(
            f"This ViT needs a data.image_size that is a multiple of {patch}, such as "
            f"{side - spare} or {side - spare + patch}."
        )
    table = tensors.pop("pos_embed")[0]
    # DINOv2's positions are for 518 pixels, but its published features are not.
    side = side or patch * min(math.isqrt(len(table) - 1), USUAL_SIDE // patch)
    blocks = sum(name.endswith(".norm1.bias") for name in tensors)
    params = {
        "class_token": tensors.pop("cls_token")[0],
        "positions": _resized_positions(table, side // patch),
        "patches": _dense(tensors, "patch_embed.proj"),
        "norm": _norm(tensors, "norm"),
        **{f"block{index + 1}": _block(tensors, f"blocks.{index}") for index in range(blocks)},
    }
    if others := sorted(name for name in tensors if not name.startswith(_UNUSED)):
        raise ValueError(f"it has {others[0]}, which a plain ViT does not")
    shape = EncoderShape(side, width, blocks, patch, heads, hidden, pixels["mean"], pixels["std"])
    return Encoder(shape, {"params": params})


def _resized_positions(table: np.ndarray, wanted: int) -> np.ndarray:
    """Returns the class token's and the patches' positions, for `wanted` patches across."""
    across = math.isqrt(len(table) - 1)
    if across**2 != len(table) - 1:
        raise ValueError("its positions are not those of a class token and a square of patches")
    if across == wanted:
        return table
    grid, size = table[1:].reshape(across, across, -1), (wanted, wanted, table.shape[1])
    resized = jax.image.resize(grid, size, "cubic-pytorch", antialias=False)
    return np.concatenate([table[:1], np.asarray(resized).reshape(wanted**2, -1)])


def _block(tensors: Tensors, name: str) -> Tree:
    # DINOv2 scales each branch's output, which is the same as scaling its last layer.
    scales = [tensors.pop(f"{name}.ls{branch}.gamma", np.float32(1)) for branch in (1, 2)]
    return {
        "attention_norm": _norm(tensors, f"{name}.norm1"),
        **{part: _dense(tensors, f"{name}.attn.{part}") for part in ("query", "key", "value")},
        "output": _dense(tensors, f"{name}.attn.proj", scales[0]),
        "mlp_norm": _norm(tensors, f"{name}.norm2"),
        "up": _dense(tensors, f"{name}.mlp.fc1"),
        "down": _dense(tensors, f"{name}.mlp.fc2", scales[1]),
    }


def _dense(tensors: Tensors, name: str, scale: Any = 1) -> Tree:
    kernel = np.ascontiguousarray(tensors.pop(f"{name}.weight").T)
    return {"kernel": kernel * scale, "bias": tensors.pop(f"{name}.bias") * scale}


def _norm(tensors: Tensors, name: str) -> Tree:
    return {"scale": tensors.pop(f"{name}.weight"), "bias": tensors.pop(f"{name}.bias")}
