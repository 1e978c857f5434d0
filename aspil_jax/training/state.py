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


@dataclasses.dataclass(frozen=True)
class Setup:
    """What holds for every stage of a run. With the stage, it decides the compiled step."""

    architecture: Architecture
    augmentation: Augmentation
    batch_size: int  # over all devices
    momentum: float
    weight_decay: float
    precision: str  # of convolutions and activations
    steps_per_dispatch: int
    schedule: str  # an entry of `schedules.RATES`
    warmup_share: float
    mixup: float  # α
    label_smoothing: float
    averaged_share: float  # of each stage's steps, at its end
    optimiser: str  # of the convolutions
    decays_vectors: bool = True  # else weight decay reaches kernels alone


class StageInputs(NamedTuple):
    """What holds for one stage of one task. All of it is traced, so no task compiles anew."""

    key: jax.Array
    steps: jax.Array
    rate: jax.Array
    classes: Classes
    teacher: Tree  # the previous task's variables; None if no term reads them
    notes: Tree = None


class Branch(NamedTuple):
    variables: Tree  # {"params", "batch_stats"}
    optimiser_state: optax.OptState


class TrainState(NamedTuple):
    step: jax.Array  # steps done in this stage
    main: Branch
    auxiliary: Branch | None
    regions: Regions
    own_teacher: Tree = None  # here, so that a stage that resumes still has it
    average: Tree = None  # of the main branch's variables, if the run averages them
    fading_costs: ChannelScores | None = None  # their recent mean, if the stage ranks by use

    @property
    def learned(self) -> Tree:
        """The variables that a finished stage hands on."""
        return self.main.variables if self.average is None else self.average
