"""The records that a training step reads and writes."""

import dataclasses
from typing import NamedTuple

import jax
import optax

from aspil_jax.data.augment.pipelines import Augmentation
from aspil_jax.incremental.regions import ChannelScores, Regions
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture
from aspil_jax.training.terms import Classes

Losses = dict[str, jax.Array]  # "total", and each term by name


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """The settings that all stages of a run share. With the stage, they fix the compiled step."""

    architecture: Architecture
    augmentation: Augmentation
    batch_size: int  # over all devices
    momentum: float
    weight_decay: float
    precision: str  # of convolutions and activations
    steps_per_dispatch: int
    schedule: str  # an entry of `schedules.RATES`
    warmup_share: float
    mixup: float  # MixUp's α; 0 turns it off
    label_smoothing: float
    averaged_share: float  # the last share of each stage's steps, over which weights are averaged
    optimiser: str
    decays_vectors: bool = True  # else weight decay reaches kernels alone
    teacher_architecture: Architecture | None = None  # if the teacher's is not `architecture`


class StageInputs(NamedTuple):
    """The values that are constant in one stage of one task. They are traced, to compile once."""

    key: jax.Array
    steps: jax.Array
    rate: jax.Array
    classes: Classes
    teacher: Tree  # the previous task's variables; None if no term reads them
    notes: Tree = None
    exemplars: jax.Array | int = 0  # how many of the training set's first images are exemplars
    exemplar_values: Tree = None  # a row for each of them, and then padding


class Learner(NamedTuple):
    """One network under training: the main one, or its companion."""

    variables: Tree  # {"params", "batch_stats"}
    optimiser_state: optax.OptState

    def with_params(self, params: Tree) -> "Learner":
        return self._replace(variables={**self.variables, "params": params})


class TrainState(NamedTuple):
    """Everything that changes during a stage."""

    step: jax.Array  # steps done in this stage
    main: Learner
    companion: Learner | None  # for as long as it stays
    regions: Regions
    own_teacher: Tree = None  # a teacher that the stage made, kept so that it can resume
    average: Tree = None  # of the network's variables, if the run averages them
    channel_scores: ChannelScores | None = None  # if the stage's policy keeps any
    # The whole network, while one of its branches trains alone. It stays on the host.
    resting: Tree = None

    @property
    def learned(self) -> Tree:
        """The variables that a finished stage hands on."""
        return self.main.variables if self.average is None else self.average

    @property
    def companion_variables(self) -> Tree:
        """None if the stage has no companion, or if that has left."""
        return self.companion and self.companion.variables
