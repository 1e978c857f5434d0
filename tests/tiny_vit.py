"""A random two-block ViT for 8x8 images, saved as timm or transformers would save it."""

import json

import numpy as np
import safetensors.numpy
from scipy.special import erf, softmax

WIDTH, HEADS, PATCH, SIDE = 48, 3, 4, 8


def timm_tensors(seed=0):
    random = np.random.default_rng(seed)
    layers = {"patch_embed.proj": (WIDTH, 3, PATCH, PATCH), "norm": (WIDTH,), "head": (5, WIDTH)}
    inside = {"attn.qkv": (3 * WIDTH, WIDTH), "attn.proj": (WIDTH, WIDTH), "mlp.fc1": (96, WIDTH)}
    inside |= {"mlp.fc2": (WIDTH, 96), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    layers |= {f"blocks.{i}.{name}": shape for i in (0, 1) for name, shape in inside.items()}
    tensors = {"cls_token": random.normal(size=(1, 1, WIDTH))}
    tensors["pos_embed"] = random.normal(size=(1, 5, WIDTH))
    for name, shape in layers.items():
        is_norm = len(shape) == 1
        tensors[f"{name}.weight"] = random.normal(is_norm, 0.15, shape)
        tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    tensors |= {
        f"blocks.{i}.ls{j}.gamma": random.normal(1, 0.3, WIDTH) for i in (0, 1) for j in (1, 2)
    }
    return {name: np.float32(value) for name, value in tensors.items()}


def dinov2_tensors():
    names = {
        "cls_token": "embeddings.cls_token",
        "pos_embed": "embeddings.position_embeddings",
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
        "attn.proj": "attention.output.dense",
        "attn.qkv": "attention.attention.qkv",
        "norm.": "layernorm.",
        ".ls": ".layer_scale",
        "gamma": "lambda1",
        "head": "classifier",
    }
    tensors = {}
    for name, value in timm_tensors().items():
        for old, new in names.items():
            name = name.replace(old, new)
        parts = ("query", "key", "value") if "qkv" in name else ("",)
        for part, piece in zip(parts, np.split(value, len(parts)), strict=True):
            tensors[name.replace("qkv", part)] = piece
    return tensors


MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TIMM = {
    "architecture": "vit_test_patch4_8",
    "model_args": {"num_heads": HEADS},
    "pretrained_cfg": {"mean": MEAN, "std": DEVIATION},
}
DINOV2 = {"model_type": "dinov2", "num_attention_heads": HEADS}


def write_encoder(folder, config=TIMM, tensors=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(tensors or timm_tensors(), folder / "model.safetensors")
    return folder


def reference_features(image, mean=MEAN, deviation=DEVIATION):
    """One image's class token, computed plainly from timm's tensors."""
    t = timm_tensors()

    def linear(x, name):
        return x @ t[f"{name}.weight"].T + t[f"{name}.bias"]

    def norm(x, name):
        centred = x - x.mean(-1, keepdims=True)
        return (
            centred / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * t[f"{name}.weight"]
            + t[f"{name}.bias"]
        )

    pixels = (image / 255 - mean) / deviation
    patches = [pixels[y : y + PATCH, x : x + PATCH] for y in (0, PATCH) for x in (0, PATCH)]
    x = (
        np.einsum("nhwc,ochw->no", patches, t["patch_embed.proj.weight"])
        + t["patch_embed.proj.bias"]
    )
    x = np.concatenate([t["cls_token"][0], x]) + t["pos_embed"][0]
    for block in ("blocks.0", "blocks.1"):
        qkv = np.split(linear(norm(x, f"{block}.norm1"), f"{block}.attn.qkv"), 3, 1)
        heads = zip(*(np.split(part, HEADS, 1) for part in qkv), strict=True)
        attended = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])
        x = x + t[f"{block}.ls1.gamma"] * linear(attended, f"{block}.attn.proj")
        up = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        x = x + t[f"{block}.ls2.gamma"] * linear(
            up * (1 + erf(up / 2**0.5)) / 2, f"{block}.mlp.fc2"
        )
    return norm(x, "norm")[0]
