"""Optax transforms that act on single channels, where `optax.masked` acts on whole arrays.

The two channel transforms go last in a chain. Masking the gradient alone would leave momentum and
weight decay free to move the weights.
"""

import jax
import jax.numpy as jnp
import optax

from aspil_jax.models.channels import Tree


def add_l1_gradient(weight: float) -> optax.GradientTransformation:
    """Adds the gradient of `weight * |params|`."""
    return optax.stateless_with_tree_map(lambda update, param: update + weight * jnp.sign(param))


def freeze_channels(trainable: Tree) -> optax.GradientTransformation:
    """Zeroes the update wherever `trainable`, a tree of broadcastable masks, is False."""
    return optax.stateless(
        lambda updates, _: jax.tree.map(lambda u, moves: jnp.where(moves, u, 0), updates, trainable)
    )


def fade_channels(fading: Tree, steps_left: jax.Array) -> optax.GradientTransformation:
    """Where `fading` is True, replaces the update with an even step towards zero.

    At `steps_left` = 1 the parameter lands on exactly zero, and stays there.
    """

    def fade(update: jax.Array, param: jax.Array, fades: jax.Array) -> jax.Array:
        return jnp.where(fades, jnp.where(steps_left > 1, -param / steps_left, -param), update)

    return optax.stateless(lambda updates, params: jax.tree.map(fade, updates, params, fading))
