"""Makes and inspects a module's variables, `{"params", "batch_stats"}`, on the host."""

import functools

import flax.linen as nn
import jax
import numpy as np

from aspil_jax.models.channels import Declaration, Tree, declarations
from aspil_jax.models.layers import Mode


@functools.cache
def channel_layout(module: nn.Module) -> Tree:
    """Returns the `Declaration` of each of the module's variables, in a tree of the same shape."""
    channels = module.architecture.input_channels
    any_image = np.zeros((1, 8, 8, channels), np.uint8)  # no variable depends on the image size
    collections = ["params", "batch_stats"]
    return declarations(
        jax.eval_shape(
            lambda: module.init(jax.random.key(0), any_image, Mode(), mutable=collections)
        )
    )


def fresh_variables(module: nn.Module, key: jax.Array) -> Tree:
    """Returns initial variables, drawn by NumPy.

    `module.init` would take as long to compile as a training step does.
    """
    generator = np.random.default_rng(np.asarray(jax.random.key_data(key)))

    def draw(declared: Declaration) -> np.ndarray:
        values = generator.normal(declared.mean, declared.deviation, declared.shape)
        return values.astype(np.float32)

    return jax.tree.map(draw, channel_layout(module))


def with_fresh_classes(variables: Tree, fresh: Tree, layout: Tree, first_class: int) -> Tree:
    """Returns `variables`, with the head's rows from `first_class` on taken from `fresh`.

    `fresh` may have room for more classes, and the head then grows.
    """

    def renew(kept: np.ndarray, new: np.ndarray, declared: Declaration) -> np.ndarray:
        if not declared.by_class:
            return kept
        return np.concatenate([kept[..., :first_class], new[..., first_class:]], -1)

    return jax.tree.map(renew, variables, fresh, layout)


def with_head(variables: Tree, **arrays: np.ndarray) -> Tree:
    params = variables["params"]
    return {**variables, "params": {**params, "head": {**params["head"], **arrays}}}


def head_leaves(params: Tree) -> Tree:
    """Returns a tree like `params` that is True for the head's arrays and False for the others."""
    return jax.tree.map_with_path(lambda path, _: path[0].key == "head", params)


def parameters_without_head(params: Tree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves({**params, "head": None}))
