"""The one training step: a pure function of one device's share of the batch."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from aspil_jax.incremental import regions
from aspil_jax.models.channels import Tree, has_stock_layers
from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import AuxiliaryBranch, Network
from aspil_jax.models.variables import channel_layout, leaves_where
from aspil_jax.training import losses, parallel, schedules
from aspil_jax.training.batches import Batches
from aspil_jax.training.mixup import Targets, mixed
from aspil_jax.training.optimiser import stage_optimiser, unmasked_optimiser
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.state import Branch, Losses, Setup, StageInputs, TrainState
from aspil_jax.training.terms import Forward, Term

_MIXUP_STREAM = 2**31  # past any position in a batch, each of which has a key of its own
_DROPOUT_STREAM = 2**31 + 1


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
    """Returns the state after one optimiser step, and the step's losses.

    `images` is this device's uint8 [local batch, height, width, 3], and `labels` is [local batch].
    """
    key = jax.random.fold_in(inputs.key, state.step)
    keys = jax.random.split(key, stage.views) if stage.views > 1 else [key]
    views, targets = mixed(
        jax.random.fold_in(key, _MIXUP_STREAM),
        [_augment(setup, images, view) for view in keys],
        labels,
        setup.mixup,
        distance=2 if stage.steer else 1,  # with `steer`, exemplars and new images must not mix
    )
    targets = targets.map(lambda each: jnp.tile(each, stage.views))
    gradients, statistics, values = _gradients(
        setup, stage, state, jnp.concatenate(views), targets, inputs
    )
    optimisers = (
        stage_optimiser(setup, stage, inputs, state.step, state.regions),
        unmasked_optimiser(setup, inputs, state.step),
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
    if state.fading_costs is not None:
        costs = regions.fading_costs(state.main.variables["params"], gradients[0], _layout(setup))
        count = schedules.recent_steps(state.step)
        state = state._replace(fading_costs=_running_mean(state.fading_costs, costs, count))
    if state.average is not None:
        count = schedules.averaged_steps(state.step, inputs.steps, setup.averaged_share)
        state = state._replace(average=_running_mean(state.average, main.variables, count))
    return state._replace(step=state.step + 1, main=main, auxiliary=auxiliary), values


def _running_mean(means: Tree, latest: Tree, count: jax.Array) -> Tree:
    """Updates a mean of `count` values, in a form that keeps a frozen or faded value exact."""
    return jax.tree.map(lambda mean, new: new + (mean - new) * (1 - 1 / count), means, latest)


def _gradients(
    setup: Setup,
    stage: Stage,
    state: TrainState,
    images: jax.Array,
    targets: Targets,
    inputs: StageInputs,
) -> tuple[Tree, Tree, Losses]:
    """Returns both branches' gradients, their new BatchNorm statistics, and the losses to log."""

    def of(state: TrainState, part: slice) -> tuple[Tree, Tree, Losses]:
        params = tuple(b and b.variables["params"] for b in (state.main, state.auxiliary))
        gradients, (statistics, values) = jax.grad(_loss, has_aux=True)(
            params, setup, stage, state, images[part], targets.map(lambda each: each[part]), inputs
        )
        if has_stock_layers(_layout(setup)):  # a stock BatchNorm sees one device's images alone
            statistics = parallel.device_mean(statistics)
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
    targets: Targets,
    inputs: StageInputs,
) -> tuple[jax.Array, tuple[tuple[Tree, Tree | None], Losses]]:
    """Returns the global batch's loss, with both branches' new statistics and the losses to log."""
    main_params, auxiliary_params = params
    network = Network(setup.architecture)
    targets = targets.map(parallel.whole_batch)
    mode = Mode(
        train=stage.scope is not Scope.HEAD,
        axis_name=parallel.shared_axis(),
        frozen=state.regions if stage.scope is Scope.FREE_REGION else None,
        precision=setup.precision,
    )
    main_params = jax.tree.map(
        lambda value, is_frozen: jax.lax.stop_gradient(value) if is_frozen else value,
        main_params,
        leaves_where(stage.freezes, main_params),
    )
    options: dict[str, Any] = {"mutable": "batch_stats"}
    if has_stock_layers(_layout(setup)):
        key = jax.random.fold_in(jax.random.fold_in(inputs.key, state.step), _DROPOUT_STREAM)
        options["rngs"] = jax.random.fold_in(key, parallel.batch_positions(1)[0])

    offered, auxiliary_statistics, auxiliary_loss = None, None, jnp.zeros(())
    if state.auxiliary is not None:
        (logits, projected), auxiliary_statistics = AuxiliaryBranch(setup.architecture).apply(
            {**state.auxiliary.variables, "params": auxiliary_params}, images, mode, **options
        )
        old, seen, *_ = inputs.classes
        own = parallel.whole_batch(logits)
        auxiliary_loss = targets.mean(
            lambda labels: losses.cross_entropy(own, labels, old, seen, setup.label_smoothing)
        )
        weight = schedules.fusion_weight(state.step, inputs.steps, stage.fusion)
        offered = AuxiliaryLevels(projected, weight)

    variables = {**state.main.variables, "params": main_params}
    output, statistics = network.apply(variables, images, mode, offered, **options)
    features, logits = parallel.whole_batch(output)
    forward = Forward(
        logits,
        features,
        targets.labels,
        inputs.classes,
        main_params,
        _layout(setup),
        notes=inputs.notes,
        label_smoothing=setup.label_smoothing,
    )
    if stage.reads_teacher:
        teacher = state.own_teacher if stage.own_teacher else inputs.teacher
        output = network.apply(teacher, images, Mode(precision=setup.precision))
        features, logits = parallel.whole_batch(output)
        forward = forward._replace(
            teacher_logits=logits, teacher_features=features, teacher_params=teacher["params"]
        )

    def loss_of(term: Term, labels: jax.Array) -> jax.Array:
        return term(forward._replace(labels=labels))

    each = [(term, targets.mean(functools.partial(loss_of, term))) for term in stage.terms]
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
