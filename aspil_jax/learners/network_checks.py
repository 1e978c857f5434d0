"""Refuses, before any training, a network that a method's stages cannot train."""

import math

import jax
from flax.traverse_util import flatten_dict

from aspil_jax.errors import InputError
from aspil_jax.methods.method import Method
from aspil_jax.models.branches import branch
from aspil_jax.models.channels import has_stock_layers
from aspil_jax.models.network import Architecture, parameter_declarations
from aspil_jax.training.stage import Stage

_MOST_PARAMETERS = 2_000_000_000


def require_network_suits(method: Method, task: int, architecture: Architecture, name: str) -> None:
    """Raises unless the method called `name` can train `architecture` in `task`."""
    declarations = parameter_declarations(architecture)
    if (
        count := sum(math.prod(one.shape) for one in jax.tree.leaves(declarations))
    ) > _MOST_PARAMETERS:
        raise InputError(
            f"This network would have {count:,} parameters, and the limit is "
            f"{_MOST_PARAMETERS:,}. Choose a smaller model.width."
        )
    if method.needs_channel_spaces and has_stock_layers(declarations):
        way_out = "Set aspil.isolation=false, or choose" if name == "aspil" else "Choose"
        raise InputError(
            f"The isolation in {name} needs every layer to declare its channel spaces, as ConvNorm "
            f"does, and the backbone {architecture.backbone} or the head {architecture.head} has "
            f"stock Flax layers. {way_out} another method, backbone or head."
        )
    is_alone = any(stage.own_head for stage in method.stages(task))
    if method.needs_channel_spaces and (method.grow or architecture.branches > 1 or is_alone):
        raise InputError(
            f"{name} isolates channels, so it cannot grow, have several branches or an own_head."
        )
    if architecture.shares_trunk and architecture.branches > 1:
        first, second = (flatten_dict(branch({"params": declarations}, n)) for n in (1, 2))
        if not second.items() <= first.items():
            raise InputError(
                f"The `last_level` of {architecture.backbone} must give its layers the names that "
                "they have in `__call__`. Name them with `name=`."
            )
    if not method.stages(task):
        raise InputError(f"{name} has no stage for task {task}. Check its stages' `tasks`.")
    for stage in method.stages(task):
        _require_stage_suits(stage, stage.network_in(architecture), name)


def _require_stage_suits(stage: Stage, architecture: Architecture, name: str) -> None:
    declarations = parameter_declarations(architecture)
    has_declared_norms = any(one.is_gamma for one in jax.tree.leaves(declarations))
    if stage.reads_statistics and (has_stock_layers(declarations) or not has_declared_norms):
        raise InputError(
            f"{name} reads BatchNorm statistics, which only a backbone of ConvNorm layers gives, "
            f"and {architecture.backbone} is not one. Choose another method or backbone."
        )
    is_frozen = all(jax.tree.leaves(stage.frozen_parameters(architecture)))
    if is_frozen and not (stage.companion and stage.companion.learns):
        raise InputError(f"The stage {stage.name!r} trains none of the network's parameters.")
