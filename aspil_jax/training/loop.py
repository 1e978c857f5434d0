"""The one training loop: it takes a stage from any step to its last."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import optax

from aspil_jax.incremental import regions
from aspil_jax.models.backbones.pretrained import Weights, overlaid
from aspil_jax.models.branches import branch, with_branch
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture, Network
from aspil_jax.models.variables import fresh_variables
from aspil_jax.training import parallel, schedules
from aspil_jax.training.batches import TaskImages, steps_per_epoch
from aspil_jax.training.forward_pass import ForwardPass
from aspil_jax.training.optimiser import stage_optimiser, unmasked_optimiser
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage
from aspil_jax.training.state import Learner, Losses, Setup, StageInputs, TrainState
from aspil_jax.training.step import train_steps
from aspil_jax.training.terms import Classes


@dataclasses.dataclass(frozen=True)
class Task:
    """The images, classes and teacher that every stage of one task trains with."""

    number: int
    images: TaskImages
    old_classes: int
    seen_classes: int
    teacher: Tree | None  # the previous task's variables
    pretrained: Weights | None = None  # replaces the initial weights of a fresh network
    exemplars: int = 0  # how many of `images`, at its start, are exemplars
    task_sizes: Sequence[int] = ()  # this task's included
    notes: Tree = None
    exemplar_values: np.ndarray | None = None  # a row for each exemplar, then at least one of zeros
    teacher_architecture: Architecture | None = None

    def classes(self, labels: np.ndarray, capacity: int) -> Classes:
        sizes = np.array(self.task_sizes, int)
        starts = np.arange(capacity, dtype=np.int32)
        starts[: sizes.sum()] = np.repeat(sizes.cumsum() - sizes, sizes)
        counts = np.bincount(labels, minlength=capacity).astype(np.float32)
        bounds = np.int32(self.old_classes), np.int32(self.seen_classes)
        return Classes(*jax.device_put((*bounds, counts, starts)))


class Dispatch(NamedTuple):
    """Steps that have been sent to the devices, which may still be working on them."""

    steps: range
    state: TrainState  # after them, on the devices; the next dispatch consumes it
    losses: Losses  # on the devices, with an entry for each step and then padding


@functools.cache
def _compiled_steps(setup: Setup, stage: Stage) -> parallel.Mapped:
    return parallel.on_each_device(functools.partial(train_steps, setup, stage), donate_first=True)


class StageRun:
    """Runs one stage of one task. All of its randomness comes from `key` and the step number."""

    def __init__(self, setup: Setup, stage: Stage, task: Task, key: jax.Array) -> None:
        self._newest_branch = setup.architecture.branches
        setup = dataclasses.replace(
            setup,
            architecture=stage.network_in(setup.architecture),
            optimiser=stage.optimiser or setup.optimiser,
        )
        may_run_previous = stage.reads_teacher and not stage.own_teacher
        if may_run_previous and task.teacher_architecture != setup.architecture:
            setup = dataclasses.replace(setup, teacher_architecture=task.teacher_architecture)
        if stage.weight_decay is not None:
            setup = dataclasses.replace(setup, weight_decay=stage.weight_decay)
        self._setup, self.stage, self._task = setup, stage, task
        self._start_key, order_key, augment_key = jax.random.split(key, 3)
        self._order_seed = np.asarray(jax.random.key_data(order_key))[0]
        self.steps_per_epoch = steps_per_epoch(len(task.images.labels), setup.batch_size)
        self.steps = stage.epochs * self.steps_per_epoch
        leaves_at = stage.companion.leaves_at_percent if stage.companion else None
        self.companion_steps = leaves_at and schedules.first_step_from(leaves_at, self.steps)
        self._images, exemplars = task.images, task.exemplars
        if stage.subset:
            kept = stage.subset(task.images.labels, exemplars)
            self._images, exemplars = task.images.only(kept), int(kept[:exemplars].sum())
        self._alternating_exemplars = exemplars if stage.half_exemplars else 0
        self.inputs = StageInputs(
            key=augment_key,
            steps=jax.device_put(np.int32(self.steps)),
            rate=jax.device_put(np.float32(stage.rate)),
            classes=task.classes(self._images.labels, setup.architecture.capacity),
            teacher=task.teacher if stage.reads_previous_network else None,
            notes=task.notes,
            exemplars=jax.device_put(np.int32(task.exemplars)),
            exemplar_values=task.exemplar_values,
        )

    def first_state(self, before: Outcome, channel_regions: regions.Regions) -> TrainState:
        """Returns the state before the first step, on the host, from the prior stage's result."""
        setup, stage, step = self._setup, self.stage, jax.device_put(np.int32(0))
        network = Network(setup.architecture)
        variables = stage.start(before) if stage.start else before.variables
        resting = variables if stage.own_head else None
        if stage.own_head:
            newest = branch(variables, self._newest_branch)
            variables = with_branch(fresh_variables(network, self._start_key), 1, newest)
        if stage.from_scratch:
            variables = overlaid(fresh_variables(network, self._start_key), self._task.pretrained)
        variables = stage.policy.first_variables(
            variables, channel_regions, network, self._start_key
        )
        main = _with_zero_momentum(
            variables, lambda: stage_optimiser(setup, stage, self.inputs, step, channel_regions)
        )
        own_teacher = variables if stage.own_teacher else None
        if stage.teacher:
            own_teacher = stage.teacher.variables(before)
        average = variables if setup.averaged_share else None
        scores = stage.policy.first_scores(channel_regions, self.steps)
        if stage.own_head:  # the whole network's would change the step's shapes
            channel_regions = {}
        state = TrainState(step, main, None, channel_regions, own_teacher, average, scores)
        return state._replace(companion=self._first_companion(state, before), resting=resting)

    def learned(self, state: TrainState) -> Tree:
        """Returns the whole network's variables, from the finished stage's state on the host."""
        if state.resting is None:
            return state.learned
        return with_branch(state.resting, self._newest_branch, state.learned)

    def _first_companion(self, state: TrainState, before: Outcome) -> Learner | None:
        setup, stage, inputs = self._setup, self.stage, self.inputs
        if not (companion := stage.companion):
            return None
        variables = ForwardPass(setup, stage, state, inputs).fresh_companion(self._start_key)
        variables = {"params": {}, **variables}  # it may have none
        if companion.start:
            variables = companion.start(before, variables)
        if not companion.learns:
            return Learner(variables, ())
        return _with_zero_momentum(variables, lambda: unmasked_optimiser(setup, inputs, state.step))

    def trimmed(self, state: TrainState, steps_done: int) -> TrainState:
        """Returns `state`, without the companion if that has left."""
        if self.companion_steps and steps_done >= self.companion_steps:
            return state._replace(companion=None)
        return state

    def run(self, state: TrainState) -> Iterator[Dispatch]:
        """Runs the rest of the stage from a `state` on the host, and yields each dispatch."""
        setup, policy = self._setup, self.stage.policy
        division_step = policy.division_step(self.steps)
        spans = self._spans(int(state.step), division_step)
        dispatch = _compiled_steps(setup, self.stage.as_compiled)
        state, inputs = parallel.replicate((state._replace(resting=None), self.inputs))
        feed = self._images.batches(
            self._order_seed,
            setup.batch_size,
            setup.steps_per_dispatch,
            (span.start for span in spans),
            self._alternating_exemplars,
        )
        for steps, batches in zip(spans, feed, strict=True):
            if steps.start == division_step:
                divided = policy.divided(state, setup.architecture, self._task.number)
                state = state._replace(regions=divided)
            state, losses = dispatch(
                state, batches, inputs, parallel.replicate(np.int32(steps.stop))
            )
            state = self.trimmed(state, steps.stop)
            if jax.default_backend() == "cpu":  # running ahead only delays snapshots there
                state.step.block_until_ready()
            yield Dispatch(steps, state, losses)

    def _spans(self, first: int, division_step: int | None) -> list[range]:
        """Returns each dispatch's steps. None crosses the division or the companion's leaving."""
        stops = (division_step, self.companion_steps, self.steps)
        ends = {step for step in stops if step and step > first}
        length = self._setup.steps_per_dispatch
        return [
            range(start, min(start + length, end))
            for beginning, end in itertools.pairwise([first, *sorted(ends)])
            for start in range(beginning, end, length)
        ]


def _with_zero_momentum(
    variables: Tree, optimiser: Callable[[], optax.GradientTransformation]
) -> Learner:
    """Returns a learner whose optimiser state is all zeros, without compiling anything."""
    shapes = jax.eval_shape(lambda: optimiser().init(variables["params"]))
    return Learner(variables, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))
