"""Declarations of the channel spaces that each variable reads and writes.

A channel space is a set of channels that are old or free together. Layers that add into one
residual stream write the same space. `incremental/regions.py` knows nothing else of a network.
"""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

Tree = Any  # a pytree of arrays


class FeatureMap(NamedTuple):
    values: jax.Array  # [batch, height, width, channels]
    space: str | None


@dataclasses.dataclass(frozen=True)
class Declaration:
    """One variable's channel spaces and initial value. It also serves as the Flax initialiser.

    Every channel of an axis that has no space counts as old.
    """

    shape: tuple[int, ...]
    writes: str | None = None  # space of the last axis
    reads: str | None = None  # space of the axis before it
    is_gamma: bool = False  # a BatchNorm scale
    ranked: bool = True  # this scale takes the L1 penalty, and counts in its channel's rank
    fades: bool = False  # its free channels' entries must reach zero before the cut
    by_class: bool = False  # the last axis is the head's classes
    mean: float = 0.0  # the initial value is drawn from a normal distribution
    deviation: float = 0.0
    is_stock: bool = False  # its layer declares nothing, and has an initialiser of its own

    @property
    def is_ranked_gamma(self) -> bool:
        return self.is_gamma and self.ranked

    def __call__(self, key: jax.Array | None = None) -> Any:
        value = jnp.full(self.shape, self.mean, jnp.float32)
        if key is not None and self.deviation:
            value += self.deviation * jax.random.normal(key, self.shape)
        return _Declared(value, self)


class _Declared(struct.PyTreeNode, nn.meta.AxisMetadata[jax.Array]):
    value: jax.Array
    declaration: Declaration = struct.field(pytree_node=False)

    def unbox(self) -> jax.Array:
        return self.value

    def replace_boxed(self, val: Any) -> Any:
        return self.replace(value=val)

    # Spaces are counted from the last axis, so a lifted leading axis changes nothing.
    def add_axis(self, index: int, params: dict[Any, Any]) -> "_Declared":
        return self

    def remove_axis(self, index: int, params: dict[Any, Any]) -> "_Declared":
        return self


def unboxed_declarations(variables: Tree) -> Tree:
    """Returns the `Declaration` of each variable from `Module.init`, in a matching tree.

    A stock Flax layer may read any channel, so a network that has one has no channel spaces.
    """

    def of(node: Any) -> Declaration:
        if isinstance(node, _Declared):
            return node.declaration
        return Declaration(nn.meta.unbox(node).shape, is_stock=True)

    declarations = jax.tree.map(of, variables, is_leaf=nn.meta.is_axis_metadata)
    return without_spaces(declarations) if has_stock_layers(declarations) else declarations


def without_spaces(declarations: Tree) -> Tree:
    """Returns the declarations of a network in which no channel is ranked, faded or freed."""
    spaceless: dict[str, Any] = {"writes": None, "reads": None, "ranked": False, "fades": False}
    return jax.tree.map(lambda declared: dataclasses.replace(declared, **spaceless), declarations)


def has_stock_layers(declarations: Tree) -> bool:
    return any(declared.is_stock for declared in jax.tree.leaves(declarations))
