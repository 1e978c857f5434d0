"""Makes and inspects a module's variables, `{"params", "batch_stats"}`, on the host."""

import dataclasses
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np

from aspil_jax.errors import InputError
from aspil_jax.models.channels import (
    Declaration,
    Tree,
    has_stock_layers,
    unboxed_declarations,
    without_spaces,
)
from aspil_jax.models.layers import Mode

ParameterPath = tuple[str, ...]  # the names from the top of the parameters down to one array
Initialiser = Callable[[jax.Array], Tree]  # takes a random key


def _initialised(module: nn.Module, key: jax.Array) -> Tree:
    architecture = module.architecture
    image = np.zeros((1, *architecture.image_size, architecture.input_channels), np.uint8)
    return module.init(key, image, Mode(), mutable=["params", "batch_stats"])


def _declared_by(initialise: Initialiser) -> Tree:
    return unboxed_declarations(jax.eval_shape(lambda: initialise(jax.random.key(0))))


@functools.cache
def variable_declarations(module: nn.Module) -> Tree:
    """Returns the `Declaration` of each of the module's variables, in a tree of the same shape."""
    architecture = module.architecture
    declarations = _declared_by(functools.partial(_initialised, module))
    if has_stock_layers(declarations["params"]["head"]):
        wider = dataclasses.replace(architecture, capacity=architecture.capacity + 1)
        other = _declared_by(functools.partial(_initialised, module.clone(architecture=wider)))
        declarations = jax.tree.map(
            functools.partial(_marked, architecture.capacity), declarations, other
        )
    return declarations if architecture.branches == 1 else without_spaces(declarations)


def _marked(classes: int, declared: Declaration, with_one_more_class: Declaration) -> Declaration:
    """Returns the declaration, marked `by_class` if its array has a column for each class."""
    shapes, rows = [declared.shape, with_one_more_class.shape], declared.shape[:-1]
    by_class = shapes[0] != shapes[1]
    if by_class and shapes != [(*rows, classes), (*rows, classes + 1)]:
        raise InputError(
            "An array of a head may depend on the classes only by having one entry for each on its "
            f"last axis. This one has the shape {declared.shape} for {classes} classes."
        )
    return dataclasses.replace(declared, by_class=by_class)


@functools.cache
def _compiled_initialiser(module: nn.Module) -> Initialiser:
    return jax.jit(functools.partial(_initialised, module))


def fresh_variables(module: nn.Module, key: jax.Array) -> Tree:
    """Returns the initial variables of a network."""
    return _drawn(variable_declarations(module), _compiled_initialiser(module), key)


def variables_from(initialise: Initialiser, key: jax.Array) -> Tree:
    """Returns the initial variables of any module, given a call of its `init`."""
    return _drawn(_declared_by(initialise), jax.jit(initialise), key)


def _drawn(declarations: Tree, initialise: Initialiser, key: jax.Array) -> Tree:
    """NumPy draws the variables, unless a stock layer needs its initialiser.

    `module.init` can take as long to compile as a training step does.
    """
    if has_stock_layers(declarations):
        return jax.device_get(nn.meta.unbox(initialise(key)))
    generator = np.random.default_rng(np.asarray(jax.random.key_data(key)))

    def draw(declared: Declaration) -> np.ndarray:
        values = generator.normal(declared.mean, declared.deviation, declared.shape)
        return values.astype(np.float32)

    return jax.tree.map(draw, declarations)


def with_head(variables: Tree, **arrays: np.ndarray) -> Tree:
    params = variables["params"]
    return {**variables, "params": {**params, "head": {**params["head"], **arrays}}}


def leaves_where(is_chosen: Callable[[ParameterPath], bool], params: Tree) -> Tree:
    """Returns a tree like `params` that is True for each array whose path is chosen."""
    return jax.tree.map_with_path(lambda path, _: is_chosen(path_of(path)), params)


def path_of(keys: jax.tree_util.KeyPath) -> ParameterPath:
    return tuple(key.key for key in keys)


def is_in_head(path: ParameterPath) -> bool:
    return path[0] == "head"


def parameters_without_head(params: Tree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves({**params, "head": None}))
