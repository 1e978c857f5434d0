"""Loads timm's pretrained ResNet-18 weights from safetensors, without torch."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util

from aspil_jax.errors import InputError, one_line
from aspil_jax.models import hub
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.slm import FIRST_MASK
from aspil_jax.models.variables import variable_declarations

Weights = dict[tuple[str, ...], np.ndarray]  # by path in the network's variables

_NETWORK = {"backbone": "resnet18", "width": 64, "stem": "imagenet"}
_NORM = {
    "weight": ("params", "gamma"),
    "bias": ("params", "beta"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "variance"),
}
_BLOCK = {
    "first": ("conv1", "bn1"),
    "second": ("conv2", "bn2"),
    "shortcut": ("downsample.0", "downsample.1"),
}


def load(source: str, architecture: Architecture) -> Weights:
    """Returns the weights in a safetensors file, its folder, or a Hugging Face Hub repository."""
    if any(getattr(architecture, field) != value for field, value in _NETWORK.items()):
        needed = ", ".join(f"model.{field}={value}" for field, value in _NETWORK.items())
        raise InputError(
            f"model.pretrained needs {needed}. --config=folder_pretrained.py has them."
        )
    return converted(_tensors(source), source, architecture)


def converted(tensors: dict[str, np.ndarray], source: str, architecture: Architecture) -> Weights:
    """Returns timm's `tensors` under our names. `source` names them in an error."""
    declarations = traverse_util.flatten_dict(variable_declarations(Network(architecture)))
    weights = {}
    for name, path in _names():
        if path not in declarations:  # a block without a shortcut
            continue
        value = tensors.pop(name, np.zeros(0)).astype(np.float32)
        value = value.transpose(2, 3, 1, 0).copy() if value.ndim == 4 else value
        if value.shape != declarations[path].shape:
            raise _another_network(source, name)
        # SLM's mask starts below 1, so the layer that it multiplies is scaled up to match.
        if path[3:5] == ("second", "norm") and (*path[:3], "slm", "threshold") in declarations:
            value = value / np.float32(FIRST_MASK)
        weights[path] = value
    for name in tensors:  # a ResNet-34 holds every tensor of a ResNet-18, and more
        if name.startswith("layer") and not name.endswith("num_batches_tracked"):
            raise _another_network(source, name)
    return weights


def _another_network(source: str, name: str) -> InputError:
    return InputError(f"{source} is not a ResNet-18 as timm saves it: see its {name}.")


def overlaid(variables: Tree, weights: Weights | None) -> Tree:
    """Returns `variables`, with each array that `weights` has replaced by the pretrained one."""
    return jax.tree.map_with_path(
        lambda path, value: (weights or {}).get(tuple(key.key for key in path), value), variables
    )


def _names() -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each of timm's tensor names, with the path of the same variable in our network."""
    layers: dict[tuple[str, ...], tuple[str, ...]] = {("stem",): ("conv1", "bn1")}
    for level, block in np.ndindex(4, 2):
        for ours, theirs in _BLOCK.items():
            names = tuple(f"layer{level + 1}.{block}.{name}" for name in theirs)
            layers[f"level{level + 1}_block{block + 1}", ours] = names
    for layer, (conv, norm) in layers.items():
        yield f"{conv}.weight", ("params", "backbone", *layer, "conv", "kernel")
        for name, (collection, leaf) in _NORM.items():
            yield f"{norm}.{name}", (collection, "backbone", *layer, "norm", leaf)


def _tensors(source: str) -> dict[str, np.ndarray]:
    import safetensors.numpy  # only this option needs it

    file, way_out = Path(source).expanduser(), f"with no network the path of its {hub.WEIGHTS}."
    is_repository = hub.is_repository(source) and file.suffix != ".safetensors"
    try:
        if file.is_dir() or (is_repository and not file.exists()):
            file = hub.model_file(source, hub.WEIGHTS, f"Give model.pretrained {way_out}")
        return safetensors.numpy.load_file(file)
    except InputError:
        raise
    except Exception as error:  # safetensors has an error class of its own
        raise InputError(
            f"Cannot read model.pretrained, {source} ({one_line(error)}). Give a Hugging Face "
            f"repository, or {way_out}"
        ) from error
