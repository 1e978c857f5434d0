"""The one training step: a pure function of one device's share of the batch."""

import jax
import jax.numpy as jnp
import optax

from aspil_jax.models.channels import Tree, has_stock_layers
from aspil_jax.models.network import parameter_declarations
from aspil_jax.models.variables import ParameterPath, path_of
from aspil_jax.training import parallel, schedules
from aspil_jax.training.batches import Batches
from aspil_jax.training.forward_pass import MIXUP_STREAM, ForwardPass, image_keys
from aspil_jax.training.mixup import Targets, mixed
from aspil_jax.training.optimiser import stage_optimiser, unmasked_optimiser
from aspil_jax.training.stage import Stage
from aspil_jax.training.state import Learner, Losses, Setup, StageInputs, TrainState


def train_steps(
    setup: Setup,
    stage: Stage,
    state: TrainState,
    batches: Batches,
    inputs: StageInputs,
    stop: jax.Array,
) -> tuple[TrainState, Losses]:
    """Runs one step for each batch of a dispatch, and returns the state and [steps] losses.

    Steps from number `stop` on change nothing, so that a short dispatch needs no compilation of its
    own.
    """
    if len(batches.rows) == 1:
        state, values = train_step(setup, stage, state, batches.images[0], batches.rows[0], inputs)
        return state, {name: value[None] for name, value in values.items()}

    def step(before: TrainState, batch: Batches) -> tuple[TrainState, Losses]:
        after, values = train_step(setup, stage, before, *batch, inputs)
        counts = before.step < stop
        return jax.tree.map(lambda new, old: jnp.where(counts, new, old), after, before), values

    return jax.lax.scan(step, state, batches)


def train_step(
    setup: Setup,
    stage: Stage,
    state: TrainState,
    images: jax.Array,
    rows: jax.Array,
    inputs: StageInputs,
) -> tuple[TrainState, Losses]:
    """Returns the state after one optimiser step, and the step's losses.

    `images` and `rows` are one step of this device's `Batches`.
    """
    key = jax.random.fold_in(inputs.key, state.step)
    keys = jax.random.split(key, stage.views) if stage.views > 1 else [key]
    views, targets = mixed(
        jax.random.fold_in(key, MIXUP_STREAM),
        [jax.vmap(setup.augmentation)(image_keys(view, images), images) for view in keys],
        rows,
        setup.mixup,
        distance=2 if stage.steer else 1,  # with `steer`, exemplars and new images must not mix
    )
    targets = targets.map(lambda each: jnp.tile(each, (stage.views, 1)))
    gradients, statistics, values = _gradients(
        setup, stage, state, jnp.concatenate(views), targets, inputs
    )
    optimiser = stage_optimiser(setup, stage, inputs, state.step, state.regions)
    main = _updated(state.main, optimiser, gradients[0], statistics[0])
    companion = state.companion
    if companion and gradients[1] is not None:
        optimiser = unmasked_optimiser(setup, inputs, state.step)
        companion = _updated(companion, optimiser, gradients[1], statistics[1])
    declarations = parameter_declarations(setup.architecture)
    if stage.constrain:
        main = main.with_params(
            stage.constrain(main.variables["params"], declarations, inputs.classes)
        )
    state = state._replace(
        channel_scores=stage.policy.next_scores(state, gradients[0], declarations)
    )
    if state.average is not None:
        count = schedules.averaged_steps(state.step, inputs.steps, setup.averaged_share)
        state = state._replace(average=schedules.running_mean(state.average, main.variables, count))
    return state._replace(step=state.step + 1, main=main, companion=companion), values


def _gradients(
    setup: Setup,
    stage: Stage,
    state: TrainState,
    images: jax.Array,
    targets: Targets,
    inputs: StageInputs,
) -> tuple[Tree, Tree, Losses]:
    """Returns both learners' gradients, their new BatchNorm statistics, and the losses to log."""

    def of(state: TrainState, part: slice) -> tuple[Tree, Tree, Losses]:
        companion = state.companion if stage.companion and stage.companion.learns else None
        params = tuple(one and one.variables["params"] for one in (state.main, companion))
        gradients, (statistics, values) = jax.grad(_loss, has_aux=True)(
            params, setup, stage, state, images[part], targets.map(lambda each: each[part]), inputs
        )
        # A stock BatchNorm sees one device's images alone.
        if has_stock_layers(parameter_declarations(setup.architecture)):
            statistics = _shared_statistics(statistics, stage.frozen_modules(setup.architecture))
        return parallel.device_mean(gradients), statistics, values

    if not stage.steer:
        return of(state, slice(None))
    (reference, _), (moved, _), _ = of(state, slice(1, None, 2))
    main = state.main._replace(variables={**state.main.variables, **moved})
    (gradients, companion), statistics, values = of(state._replace(main=main), slice(0, None, 2))
    return (stage.steer(gradients, reference), companion), statistics, values


def _shared_statistics(
    statistics: tuple[Tree, Tree], frozen: frozenset[ParameterPath]
) -> tuple[Tree, Tree]:
    """Returns the devices' mean, except in frozen modules, where it would only add rounding."""

    def shared(keys: jax.tree_util.KeyPath, values: jax.Array) -> jax.Array:
        return values if path_of(keys)[1:-1] in frozen else parallel.device_mean(values)

    return jax.tree.map_with_path(shared, statistics[0]), parallel.device_mean(statistics[1])


def _loss(
    params: tuple[Tree, Tree],
    setup: Setup,
    stage: Stage,
    state: TrainState,
    images: jax.Array,
    targets: Targets,
    inputs: StageInputs,
) -> tuple[jax.Array, tuple[tuple[Tree, Tree], Losses]]:
    """Returns the global batch's loss, with both learners' new statistics and the losses to log."""
    main_params, companion_params = params
    main_params = jax.tree.map(
        lambda value, is_frozen: jax.lax.stop_gradient(value) if is_frozen else value,
        main_params,
        stage.frozen_parameters(setup.architecture),
    )
    state = state._replace(main=state.main.with_params(main_params))
    if state.companion and companion_params is not None:
        state = state._replace(companion=state.companion.with_params(companion_params))
    run = ForwardPass(setup, stage, state, inputs)
    forward, statistics = run(images, targets.labels)
    forwards = targets._replace(labels=forward)
    if targets.partners is not None:
        forwards = forwards._replace(partners=run.labelled(forward, targets.partners))

    terms = stage.all_terms if state.companion else stage.terms
    each = [forwards.mean(term) for term in terms]
    weighted = [t.weight_for(inputs.classes) * value for t, value in zip(terms, each, strict=True)]
    total = jnp.stack(weighted[: len(stage.terms)]).sum()
    values: Losses = {}
    for term, value in zip(stage.terms, each, strict=False):
        # Terms of one name are logged as their sum.
        values[term.name] = values[term.name] + value if term.name in values else value
    return sum(weighted[len(stage.terms) :], total), (statistics, {**values, "total": total})


def _updated(
    learner: Learner, optimiser: optax.GradientTransformation, gradients: Tree, statistics: Tree
) -> Learner:
    params = learner.variables["params"]
    updates, optimiser_state = optimiser.update(gradients, learner.optimiser_state, params)
    return Learner({**statistics, "params": optax.apply_updates(params, updates)}, optimiser_state)
