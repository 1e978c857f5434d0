"""The branches of a network: copies of its backbone, whose features stand side by side.

Branches are numbered from 1. The first one's modules are named as in a network that has no other.
"""

from collections.abc import Sequence

from aspil_jax.models.channels import Tree

_MODULES = ("backbone", "gbf")


def module_name(module: str, branch: int) -> str:
    return module if branch == 1 else f"{module}{branch}"


def branch(variables: Tree, number: int) -> Tree:
    """Returns one branch's variables, named as if it were the first."""
    return {
        collection: {
            module: tree[name]
            for module in _MODULES
            if (name := module_name(module, number)) in tree
        }
        for collection, tree in variables.items()
    }


def without_branches(variables: Tree) -> Tree:
    return {
        collection: {name: part for name, part in tree.items() if not name.startswith(_MODULES)}
        for collection, tree in variables.items()
    }


def with_branch(variables: Tree, number: int, replacement: Tree) -> Tree:
    """Returns `variables`, with the first branch of `replacement` as branch `number`."""
    new = branch(replacement, 1)
    return {
        collection: tree | {module_name(m, number): v for m, v in new.get(collection, {}).items()}
        for collection, tree in variables.items()
    }


def with_branches(variables: Tree, replacements: Sequence[Tree]) -> Tree:
    for number, replacement in enumerate(replacements, 1):
        variables = with_branch(variables, number, replacement)
    return variables
