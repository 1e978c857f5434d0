"""The other networks that a stage may use: a companion that trains, and a teacher of any shape."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax

from aspil_jax.errors import InputError
from aspil_jax.models.channels import Tree
from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.network import Architecture, Output
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.terms import Term

RunNetwork = Callable[[Tree, jax.Array], Output]  # takes the network's variables, and images


class Batch(NamedTuple):
    """One device's share of a batch, as a companion that feeds the network is given it."""

    images: jax.Array  # augmented, from 0 to 255; or an encoder's features
    keys: jax.Array  # a random key for each image, whatever the number of devices
    step: jax.Array
    steps: jax.Array  # in the stage
    architecture: Architecture


class Feed(NamedTuple):
    """What such a companion returns."""

    images: jax.Array  # for the network and the teacher; any past the batch's own get the label -1
    output: Tree = None  # becomes `forward.companion`; each array has a row for each image
    levels: AuxiliaryLevels | None = None  # for GBF to fuse


@dataclasses.dataclass(frozen=True)
class Companion:
    """A Flax module that trains beside the network, and is no part of the saved model.

    It runs after the network, as `module(forward, mode)`, and terms read its result as
    `forward.companion`. With `feeds`, it runs first, as `module(batch, mode)`, and gives a `Feed`.
    """

    module: nn.Module
    terms: tuple[Term, ...] = ()  # minimised beside the stage's while it stays, and not logged
    feeds: bool = False
    learns: bool = True
    # Takes the outcome so far and fresh variables; returns those to start from.
    start: Callable[[Outcome, Tree], Tree] | None = None
    leaves_at_percent: int | None = None  # of the stage's steps; else it stays to the end

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", tuple(self.terms))  # a list has no hash
        if self.leaves_at_percent is not None and not 0 < self.leaves_at_percent <= 100:
            raise InputError("A companion's leaves_at_percent must be from 1 to 100.")


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A frozen teacher of any shape, in place of the previous task's network."""

    variables: Callable[[Outcome], Tree]  # takes the outcome so far
    # Takes those variables, images, and a function that runs the method's own network on any
    # variables; returns features and logits.
    outputs: Callable[[Tree, jax.Array, RunNetwork], tuple[jax.Array, jax.Array]]
