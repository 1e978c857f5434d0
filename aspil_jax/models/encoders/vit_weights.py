"""Converts a ViT as transformers' DINOv2 or timm saves it into our own."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape

Tensors = dict[str, np.ndarray]

_LARGEST_SIDE = 224  # DINOv2's positions are for 518 pixels, but its published features are not
_TIMM_HEAD_WIDTH = 64
_TIMM_SIZES = ("tiny", "small", "base", "large")  # those that have heads of that width
_UNUSED = ("head.", "classifier.", "mask_token")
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


def from_dinov2(config: Mapping[str, Any], tensors: Tensors) -> Encoder:
    renamed = {}
    for name, value in tensors.items():
        for theirs, timms in _DINOV2_AS_TIMM.items():
            name = re.sub(theirs, timms, name)
        renamed[name] = value
    imagenet = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    return _converted(renamed, config["num_attention_heads"], imagenet)


def from_timm(config: Mapping[str, Any], tensors: Tensors) -> Encoder:
    heads = config.get("model_args", {}).get("num_heads")
    if not heads and config["architecture"].split("_")[1] not in _TIMM_SIZES:
        raise ValueError("its config.json does not give the number of attention heads")
    if config.get("global_pool", "token") != "token":
        raise ValueError("its features are not a class token")
    separate = {name: value for name, value in tensors.items() if ".qkv." not in name}
    for name in tensors.keys() - separate.keys():
        for part, value in zip(("query", "key", "value"), np.split(tensors[name], 3), strict=True):
            separate[name.replace("qkv", part)] = value
    heads = heads or tensors["cls_token"].size // _TIMM_HEAD_WIDTH
    return _converted(separate, heads, config["pretrained_cfg"])


def _converted(tensors: Tensors, heads: int, pixels: Mapping[str, Any]) -> Encoder:
    """Returns the encoder with these tensors, which have timm's names. It uses them up."""
    patches = tensors["patch_embed.proj.weight"]
    width, patch, hidden = len(patches), patches.shape[-1], len(tensors["blocks.0.mlp.fc1.bias"])
    tensors["patch_embed.proj.weight"] = patches.transpose(0, 2, 3, 1).reshape(width, -1)
    positions = _resized_positions(tensors.pop("pos_embed")[0], _LARGEST_SIDE // patch)
    blocks = sum(name.endswith(".norm1.bias") for name in tensors)
    params = {
        "class_token": tensors.pop("cls_token")[0],
        "positions": positions,
        "patches": _dense(tensors, "patch_embed.proj"),
        "norm": _norm(tensors, "norm"),
        **{f"block{index + 1}": _block(tensors, f"blocks.{index}") for index in range(blocks)},
    }
    if others := sorted(name for name in tensors if not name.startswith(_UNUSED)):
        raise ValueError(f"it has {others[0]}, which a plain ViT does not")
    side = patch * math.isqrt(len(positions) - 1)
    shape = EncoderShape(side, width, blocks, patch, heads, hidden, pixels["mean"], pixels["std"])
    return Encoder(shape, {"params": params})


def _resized_positions(table: np.ndarray, most_across: int) -> np.ndarray:
    """Returns the class token's and the patches' positions, for at most `most_across` patches."""
    across = math.isqrt(len(table) - 1)
    if across**2 != len(table) - 1:
        raise ValueError("its positions are not those of a class token and a square of patches")
    if across <= most_across:
        return table
    grid, size = table[1:].reshape(across, across, -1), (most_across, most_across, table.shape[1])
    resized = jax.image.resize(grid, size, "cubic-pytorch", antialias=False)
    return np.concatenate([table[:1], np.asarray(resized).reshape(most_across**2, -1)])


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
