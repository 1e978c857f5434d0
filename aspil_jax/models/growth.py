"""Carries a network's variables over to the next task's network, which may be larger."""

import jax
import numpy as np
from flax import traverse_util

from aspil_jax.errors import InputError
from aspil_jax.models.branches import branch, with_branch
from aspil_jax.models.channels import Declaration, Tree
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import leaves_where, path_of, variable_declarations


def fits(variables: Tree, architecture: Architecture) -> bool:
    """Returns whether the parameters have the architecture's paths and shapes."""
    present, declared = (
        {path: leaf.shape for path, leaf in traverse_util.flatten_dict(tree["params"]).items()}
        for tree in (variables, variable_declarations(Network(architecture)))
    )
    return present == declared


def carried_over(
    variables: Tree, before: Architecture, fresh: Tree, after: Architecture, old_classes: int
) -> Tree:
    """Returns `fresh`, with whatever `variables` has at the same path laid over it.

    An array that has grown keeps its old values in its leading corner, and the head keeps only the
    old classes' columns. Each new branch starts as a copy of the newest old one.
    """
    if not fits(variables, before):
        raise InputError(
            f"The saved network does not have the layers that the backbone {before.backbone} and "
            f"the head {before.head} have now. Give the --plugin as it was when the model began."
        )
    newest = branch(variables, before.branches)
    for number in range(before.branches + 1, after.branches + 1):
        variables = with_branch(variables, number, newest)
    by_path = traverse_util.flatten_dict(variables)

    def carry(path: jax.tree_util.KeyPath, new: np.ndarray, declared: Declaration) -> np.ndarray:
        kept = by_path.get(path_of(path))
        if kept is None or kept.ndim != new.ndim:
            return new
        if declared.by_class:
            kept = kept[..., :old_classes]
        if kept.shape == new.shape:
            return kept
        both, corner = np.array(new), tuple(map(slice, np.minimum(kept.shape, new.shape)))
        both[corner] = kept[corner]
        return both

    return jax.tree.map_with_path(carry, fresh, variable_declarations(Network(after)))


def in_earlier_branches(architecture: Architecture) -> Tree:
    """Returns True for each parameter that belongs to a branch before the newest.

    A shared trunk belongs to none.
    """
    declarations = variable_declarations(Network(architecture))
    newest = traverse_util.flatten_dict(branch(declarations, architecture.branches)["params"])
    marks = leaves_where(lambda path: False, declarations)
    for number in range(1, architecture.branches):
        in_branch = leaves_where(newest.__contains__, branch(declarations, number)["params"])
        marks = with_branch(marks, number, {"params": in_branch})
    return marks["params"]
