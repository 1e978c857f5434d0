"""The one training step: a pure function of one device's share of the batch."""

import jax
import jax.numpy as jnp
import optax

from aspil_jax import losses
from aspil_jax.models.channels import Tree
from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import AuxiliaryBranch, Network
from aspil_jax.models.variables import channel_layout
from aspil_jax.training import parallel, schedules
from aspil_jax.training.batches import Batches
from aspil_jax.training.optimiser import sgd, stage_optimiser
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.state import Branch, Losses, Setup, StageInputs, TrainState
from aspil_jax.training.terms import Forward


def train_steps(
    setup: Setup,
    stage: Stage,
    state: TrainState,
    batches: Batches,
    inputs: StageInputs,
    stop: jax.Array,
) -> tuple[TrainState, Losses]:
    """One dispatch: a step for each batch, with each step's losses.

    Steps from number `stop` on change nothing, so that a dispatch cut short needs no compilation
    of its own.
    """
    if len(batches.labels) == 1:
        state, values = train_step(
            setup, stage, state, batches.images[0], batches.labels[0], inputs
        )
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
    labels: jax.Array,
    inputs: StageInputs,
) -> tuple[TrainState, Losses]:
    key = jax.random.fold_in(inputs.key, state.step)
    keys = jax.random.split(key, stage.views) if stage.views > 1 else [key]
    images = jnp.concatenate([_augment(setup, images, view) for view in keys])
    gradients, statistics, values = _gradients(
        setup, stage, state, Batches(images, jnp.tile(labels, stage.views)), inputs
    )
    optimisers = (
        stage_optimiser(setup, stage, inputs, state.step, state.regions),
        sgd(setup, inputs, state.step),
    )
    main, auxiliary = (
        branch and _updated(branch, *rest)
        for branch, *rest in zip(
            (state.main, state.auxiliary), optimisers, gradients, statistics, strict=True
        )
    )
    assert main is not None
    if stage.constrain:
        params = stage.constrain(main.variables["params"], _layout(setup), inputs.classes)
        main = main._replace(variables={**main.variables, "params": params})
    return state._replace(step=state.step + 1, main=main, auxiliary=auxiliary), values


def _gradients(
    setup: Setup, stage: Stage, state: TrainState, batch: Batches, inputs: StageInputs
) -> tuple[Tree, Tree, Losses]:
    """Both branches' gradients and new statistics, and the values to log."""

    def of(state: TrainState, part: slice) -> tuple[Tree, Tree, Losses]:
        params = tuple(b and b.variables["params"] for b in (state.main, state.auxiliary))
        gradients, (statistics, values) = jax.grad(_loss, has_aux=True)(
            params, setup, stage, state, batch.images[part], batch.labels[part], inputs
        )
        return parallel.device_mean(gradients), statistics, values

    if not stage.steer:
        return of(state, slice(None))
    (reference, _), (moved, _), _ = of(state, slice(1, None, 2))
    main = state.main._replace(variables={**state.main.variables, **moved})
    (own, auxiliary), statistics, values = of(state._replace(main=main), slice(0, None, 2))
    return (stage.steer(own, reference), auxiliary), statistics, values


def _layout(setup: Setup) -> Tree:
    return channel_layout(Network(setup.architecture))["params"]


def _augment(setup: Setup, images: jax.Array, key: jax.Array) -> jax.Array:
    # Keyed by position in the global batch, so that the device count changes nothing.
    positions = parallel.batch_positions(len(images))
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, positions)
    return jax.vmap(setup.augmentation)(keys, images)


def _loss(
    params: tuple[Tree, Tree],
    setup: Setup,
    stage: Stage,
    state: TrainState,
    images: jax.Array,
    labels: jax.Array,
    inputs: StageInputs,
) -> tuple[jax.Array, tuple[tuple[Tree, Tree | None], Losses]]:
    """The global batch's loss, with both branches' new statistics and the values to log."""
    main_params, auxiliary_params = params
    network = Network(setup.architecture)
    labels = parallel.whole_batch(labels)
    mode = Mode(
        train=stage.scope is not Scope.HEAD,
        axis_name=parallel.shared_axis(),
        frozen=state.regions if stage.scope is Scope.FREE_REGION else None,
        precision=setup.precision,
    )
    if stage.scope is Scope.HEAD:
        main_params = {**jax.lax.stop_gradient(main_params), "head": main_params["head"]}

    offered, auxiliary_statistics, auxiliary_loss = None, None, jnp.zeros(())
    if state.auxiliary is not None:
        (logits, projected), auxiliary_statistics = AuxiliaryBranch(setup.architecture).apply(
            {**state.auxiliary.variables, "params": auxiliary_params},
            images,
            mode,
            mutable="batch_stats",
        )
        old, seen, *_ = inputs.classes
        auxiliary_loss = losses.cross_entropy(parallel.whole_batch(logits), labels, old, seen)
        weight = schedules.fusion_weight(state.step, inputs.steps, stage.fusion)
        offered = AuxiliaryLevels(projected, weight)

    variables = {**state.main.variables, "params": main_params}
    output, statistics = network.apply(variables, images, mode, offered, mutable="batch_stats")
    features, logits = parallel.whole_batch(output)
    forward = Forward(
        logits, features, labels, inputs.classes, main_params, _layout(setup), notes=inputs.notes
    )
    if stage.reads_teacher:
        teacher = state.own_teacher if stage.own_teacher else inputs.teacher
        output = network.apply(teacher, images, Mode(precision=setup.precision))
        features, logits = parallel.whole_batch(output)
        forward = forward._replace(
            teacher_logits=logits, teacher_features=features, teacher_params=teacher["params"]
        )
    each = [(term, term(forward)) for term in stage.terms]
    total = jnp.stack([term.weight_for(inputs.classes) * value for term, value in each]).sum()
    values: dict[str, jax.Array] = {}
    for term, value in each:  # terms of one name are logged as their sum
        values[term.name] = values[term.name] + value if term.name in values else value
    return total + auxiliary_loss, ((statistics, auxiliary_statistics), {**values, "total": total})


def _updated(
    branch: Branch, optimiser: optax.GradientTransformation, gradients: Tree, statistics: Tree
) -> Branch:
    params = branch.variables["params"]
    updates, optimiser_state = optimiser.update(gradients, branch.optimiser_state, params)
    return Branch({**statistics, "params": optax.apply_updates(params, updates)}, optimiser_state)
