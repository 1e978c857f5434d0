"""Runs the companion, the network and the teacher on one device's images, for the loss terms."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.models.branches import with_branch
from aspil_jax.models.channels import Tree, has_stock_layers
from aspil_jax.models.growth import fits
from aspil_jax.models.layers import NORM_STATISTICS, Mode, NormStatistics
from aspil_jax.models.network import LEVELS, Network, Output, parameter_declarations
from aspil_jax.models.variables import variables_from
from aspil_jax.training import parallel
from aspil_jax.training.companion import Batch, Feed
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.state import Setup, StageInputs, TrainState
from aspil_jax.training.terms import Forward

# Past any position in a batch, each of which has a key of its own.
MIXUP_STREAM, _DROPOUT_STREAM, _COMPANION_STREAM = range(2**31, 2**31 + 3)


def image_keys(key: jax.Array, images: jax.Array) -> jax.Array:
    """Returns keys by position in the global batch, so that the device count changes nothing."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, parallel.batch_positions(len(images)))


@dataclasses.dataclass(frozen=True)
class ForwardPass:
    """One step's forward pass. Use it inside a mapped function."""

    setup: Setup
    stage: Stage
    state: TrainState
    inputs: StageInputs

    def __call__(self, images: jax.Array, rows: jax.Array) -> tuple[Forward, tuple[Tree, Tree]]:
        """Returns the results, and the network's and the companion's new BatchNorm statistics."""
        companion = self.stage.companion if self.state.companion else None
        feed, companion_statistics = Feed(images), None
        if companion and companion.feeds:
            feed, companion_statistics = self._companion_on(self._batch(images))
        forward, statistics = self._network_on(feed)
        forward = self.labelled(forward, rows)
        if companion and not companion.feeds:
            output, companion_statistics = self._companion_on(forward)
            forward = forward._replace(companion=output)
        return forward, (statistics, companion_statistics)

    def labelled(self, forward: Forward, rows: jax.Array) -> Forward:
        """Returns `forward` for this device's [local batch, 2] labels and places."""
        added = len(forward.logits) // parallel.axis_size() - len(rows)
        padded = jnp.pad(rows, ((0, added), (0, 0)), constant_values=-1)
        labels, indices = parallel.whole_batch(padded).T
        is_exemplar, values = (indices >= 0) & (indices < self.inputs.exemplars), None
        if (stored := self.inputs.exemplar_values) is not None:
            values = jnp.asarray(stored)[jnp.where(is_exemplar, indices, -1)]
        return forward._replace(
            labels=labels, indices=indices, is_exemplar=is_exemplar, exemplar_values=values
        )

    def fresh_companion(self, key: jax.Array) -> Tree:
        """Returns the companion's initial variables. Call it on the host, with none in `state`."""
        companion, architecture = self.stage.companion, self.setup.architecture
        assert companion is not None
        shape = (1, *architecture.image_size, architecture.input_channels)
        images, rows = np.zeros(shape, np.float32), np.zeros((1, 2), np.int32)

        def initialise(key: jax.Array) -> Tree:
            given: Any = jnp.asarray(images)
            given = self._batch(given) if companion.feeds else self(given, jnp.asarray(rows))[0]
            return companion.module.init(key, given, Mode(), mutable=["params", "batch_stats"])

        return variables_from(lambda key: parallel.as_one_device(lambda: initialise(key)), key)

    def _key(self, stream: int) -> jax.Array:
        return jax.random.fold_in(jax.random.fold_in(self.inputs.key, self.state.step), stream)

    def _dropout_key(self) -> jax.Array:
        return jax.random.fold_in(self._key(_DROPOUT_STREAM), parallel.batch_positions(1)[0])

    def _mode(self, train: bool) -> Mode:
        frozen = self.state.regions if self.stage.scope is Scope.FREE_REGION else None
        return Mode(train, parallel.shared_axis(), frozen, self.setup.precision)

    def _batch(self, images: jax.Array) -> Batch:
        keys = image_keys(self._key(_COMPANION_STREAM), images)
        return Batch(images, keys, self.state.step, self.inputs.steps, self.setup.architecture)

    def _companion_on(self, given: Batch | Forward) -> tuple[Any, Tree]:
        companion, learner = self.stage.companion, self.state.companion
        assert companion is not None
        assert learner is not None
        mode, key = self._mode(companion.learns), self._dropout_key()
        return companion.module.apply(
            learner.variables, given, mode, mutable="batch_stats", rngs=key
        )

    def _network_on(self, feed: Feed) -> tuple[Forward, Tree]:
        setup, stage, variables = self.setup, self.stage, self.state.main.variables
        declarations = parameter_declarations(setup.architecture)
        fixed = stage.frozen_modules(setup.architecture)
        output, changed = Network(setup.architecture).apply(
            variables,
            feed.images,
            dataclasses.replace(self._mode(stage.trains_backbone), fixed=fixed),
            feed.levels,
            mutable=["batch_stats", LEVELS, *[NORM_STATISTICS] * stage.reads_statistics],
            rngs=self._dropout_key() if has_stock_layers(declarations) else None,
        )
        changed = dict(changed)
        features, logits = parallel.whole_batch(output)
        forward = Forward(
            logits,
            features,
            jnp.zeros(len(logits), jnp.int32),
            self.inputs.classes,
            variables["params"],
            declarations,
            notes=self.inputs.notes,
            label_smoothing=setup.label_smoothing,
            images=parallel.whole_batch(feed.images),
            maps=parallel.whole_batch(jax.tree.leaves(changed.pop(LEVELS))),
            statistics=jax.tree.leaves(
                changed.pop(NORM_STATISTICS, {}), lambda node: isinstance(node, NormStatistics)
            ),
            companion=parallel.whole_batch(feed.output),
        )
        return self._with_teacher(forward, feed.images) if stage.reads_teacher else forward, changed

    def _with_teacher(self, forward: Forward, images: jax.Array) -> Forward:
        current, previous = self.setup.architecture, self.setup.teacher_architecture
        mode = Mode(precision=self.setup.precision)

        def run_network(variables: Tree, images: jax.Array) -> Output:
            if "head" not in variables["params"]:  # one branch, which borrows the stage's head
                variables = with_branch(self.state.main.variables, 1, variables)
            architecture = previous if previous and fits(variables, previous) else current
            return Output(*Network(architecture).apply(variables, images, mode))

        stage = self.stage
        output: Tree
        teacher = self.inputs.teacher if stage.reads_previous_network else self.state.own_teacher
        if stage.teacher:
            output = stage.teacher.outputs(teacher, images, run_network)
        else:
            output, levels = Network(previous or current).apply(
                teacher, images, mode, mutable=LEVELS
            )
            maps = parallel.whole_batch(jax.tree.leaves(levels))
            forward = forward._replace(teacher_maps=maps, teacher_params=teacher["params"])
        features, logits = parallel.whole_batch(output)
        return forward._replace(teacher_logits=logits, teacher_features=features)
