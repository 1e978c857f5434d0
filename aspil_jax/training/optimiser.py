"""Each stage's optimiser: SGD, Muon or AdamW, composed with the masks that the stage asks for.

Each array is updated separately, which on a CPU is faster than one fused update.
"""

import functools

import jax
import jax.numpy as jnp
import optax

from aspil_jax.incremental import regions as region_masks
from aspil_jax.incremental.regions import Regions
from aspil_jax.models.network import parameter_declarations
from aspil_jax.models.variables import is_in_head, leaves_where
from aspil_jax.training import schedules
from aspil_jax.training.channel_transforms import freeze_channels
from aspil_jax.training.muon import is_kernel, muon_direction
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.state import Setup, StageInputs


def _step_size(setup: Setup, inputs: StageInputs, step: jax.Array) -> optax.GradientTransformation:
    factor = schedules.RATES[setup.schedule](step, inputs.steps)
    if setup.warmup_share:
        factor *= schedules.warmup_factor(step, inputs.steps, setup.warmup_share)
    return optax.scale(-inputs.rate * factor)


def _weight_decay(setup: Setup, of_convolutions: bool) -> optax.GradientTransformation:
    def decays(leaf: jax.Array) -> bool:
        return of_convolutions if is_kernel(leaf) else setup.decays_vectors or jnp.ndim(leaf) > 1

    return optax.add_decayed_weights(setup.weight_decay, functools.partial(jax.tree.map, decays))


def sgd(setup: Setup, inputs: StageInputs, step: jax.Array) -> optax.GradientTransformation:
    return optax.chain(
        _weight_decay(setup, of_convolutions=True),
        optax.trace(setup.momentum, nesterov=True),
        _step_size(setup, inputs, step),
    )


def muon(setup: Setup, inputs: StageInputs, step: jax.Array) -> optax.GradientTransformation:
    """Returns Muon for the convolution kernels. Every other array gets the update of `sgd`."""
    return optax.chain(
        _weight_decay(setup, of_convolutions=False),
        optax.trace(setup.momentum, nesterov=True),
        muon_direction(),
        _step_size(setup, inputs, step),
    )


def adamw(setup: Setup, inputs: StageInputs, step: jax.Array) -> optax.GradientTransformation:
    return optax.chain(
        optax.scale_by_adam(b1=setup.momentum),
        _weight_decay(setup, of_convolutions=True),
        _step_size(setup, inputs, step),
    )


def unmasked_optimiser(
    setup: Setup, inputs: StageInputs, step: jax.Array
) -> optax.GradientTransformation:
    return {"sgd": sgd, "muon": muon, "adamw": adamw}[setup.optimiser](setup, inputs, step)


def stage_optimiser(
    setup: Setup, stage: Stage, inputs: StageInputs, step: jax.Array, regions: Regions
) -> optax.GradientTransformation:
    """Returns the network's optimiser at `step`."""
    declarations = parameter_declarations(setup.architecture)
    in_head = leaves_where(is_in_head, declarations)
    frozen = stage.frozen_parameters(setup.architecture)
    chain = [unmasked_optimiser(setup, inputs, step)]
    if any(jax.tree.leaves(frozen)):
        chain = [optax.selective_transform(*chain, freeze_mask=frozen)]
    chain = stage.policy.around(chain, declarations, regions, step, inputs.steps)
    if stage.scope is Scope.FREE_REGION:
        free = region_masks.free_masks(declarations, regions)
        freeze = freeze_channels(jax.tree.map(jnp.logical_or, free, in_head))
        if setup.optimiser == "muon":  # else the frozen entries would take most of each step
            chain.insert(0, freeze)
        chain.append(freeze)
    if stage.scope is Scope.ALL_BUT_OLD_CLASSES:
        is_new = jnp.arange(setup.architecture.capacity) >= inputs.classes.old
        trainable = jax.tree.map(
            lambda declared: is_new if declared.by_class else True, declarations
        )
        chain.append(freeze_channels(trainable))
    return optax.chain(*chain)
