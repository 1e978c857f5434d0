"""MobileNetV4-Conv-Small (Qin et al., 2024), frozen, with its batch norms folded away."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.models.channels import Tree
from aspil_jax.models.kernels.convolution import convolve, has_cpu_kernels

_EPSILON = 1e-5
_FIRST_LAYERS = {"0_0": 2, "0_1": 1, "1_0": 2, "1_1": 1}  # with their strides
_BOTTLENECKS = [f"{level}_{block}" for level in (2, 3) for block in range(6)]


def from_timm(pixels: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Tree:
    """Returns a kernel and a bias for each layer up to the pooling, under a form of timm's name."""
    params = {"pixels": {name: np.array(pixels[name], np.float32) for name in ("mean", "std")}}
    for name, kernel in tensors.items():
        layer = name.removesuffix(".conv.weight")
        if name == "conv_stem.weight":
            layer, norm = "stem", "bn1"
        elif layer != name:
            norm = f"{layer}.bn" if f"{layer}.bn.bias" in tensors else f"{layer}.bn1"
        else:
            continue
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _EPSILON)
        params[layer.removeprefix("blocks.").replace(".", "_")] = {
            "weights": np.ascontiguousarray(kernel.transpose(2, 3, 1, 0) * scale),
            "bias": tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"],
        }
    image = jax.ShapeDtypeStruct((1, 32, 32, 3), np.uint8)
    jax.eval_shape(last_map, params, image)  # raises if a layer is missing or does not fit
    return params


def width_of(params: Tree) -> int:
    return len(params["4_0"]["bias"])


def last_map(params: Tree, images: jax.Array) -> jax.Array:
    """Returns the [batch, side / 32, side / 32, width] map of uint8 images."""
    pixels = (images / 255 - params["pixels"]["mean"]) / params["pixels"]["std"]
    x = jax.nn.relu(_layer(params["stem"], pixels, 2))
    for name, stride in _FIRST_LAYERS.items():
        x = jax.nn.relu(_layer(params[name], x, stride))
    for name in _BOTTLENECKS:
        y, starts_level = x, name.endswith("0")
        if before := params.get(f"{name}_dw_start"):
            y = _depthwise(before, y, 1)
        y = jax.nn.relu(_layer(params[f"{name}_pw_exp"], y, 1))
        if inside := params.get(f"{name}_dw_mid"):
            y = jax.nn.relu(_depthwise(inside, y, 2 if starts_level else 1))
        y = _layer(params[f"{name}_pw_proj"], y, 1)
        x = y if starts_level else x + y
    return jax.nn.relu(_layer(params["4_0"], x, 1))


def _layer(layer: Tree, x: jax.Array, stride: int) -> jax.Array:
    return convolve(x, layer["weights"], stride) + layer["bias"]


def _depthwise(layer: Tree, x: jax.Array, stride: int) -> jax.Array:
    kernel, (_, height, width, channels) = layer["weights"], x.shape
    margins = [(len(kernel) // 2,) * 2] * 2
    if not has_cpu_kernels():
        numbers = ("NHWC", "HWIO", "NHWC")
        return layer["bias"] + jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), margins, None, None, numbers, channels
        )
    # On a CPU, XLA's grouped convolution makes the whole network six times slower than these sums.
    padded, total = jnp.pad(x, [(0, 0), *margins, (0, 0)]), layer["bias"]
    for row, column in np.ndindex(kernel.shape[:2]):
        stops = len(x), row + height, column + width, channels
        shifted = jax.lax.slice(padded, (0, row, column, 0), stops, (1, stride, stride, 1))
        total += shifted * kernel[row, column, 0]
    return total
