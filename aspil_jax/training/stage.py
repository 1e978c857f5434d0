"""A stage, as data: what it minimises, what may change, and for how long."""

import dataclasses
import enum
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from aspil_jax.config.fields import OPTIMISERS
from aspil_jax.errors import InputError, require_choice
from aspil_jax.models.channels import Tree
from aspil_jax.models.growth import in_earlier_branches
from aspil_jax.models.network import Architecture, parameter_declarations
from aspil_jax.models.variables import ParameterPath, is_in_head, leaves_where
from aspil_jax.training.companion import Companion, Teacher
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.region_policy import RegionPolicy
from aspil_jax.training.terms import Classes, Term


class Scope(enum.Enum):
    """What a stage may change."""

    ALL = enum.auto()
    ALL_BUT_OLD_CLASSES = enum.auto()  # all but the old classes' rows of the head
    FREE_REGION = enum.auto()  # the free channels and the head
    NEWEST_BRANCH = enum.auto()  # with the head, and any trunk that the branches share
    HEAD = enum.auto()
    COMPANION = enum.auto()  # nothing in the network


@dataclasses.dataclass(frozen=True)
class Stage:
    """One phase of a task's training, with its own loss terms, epochs and rate schedule."""

    name: str
    epochs: int  # each has the steps of one pass over the task's whole training set
    rate: float  # at the start; `train.schedule` lowers it
    terms: tuple[Term, ...]
    scope: Scope = Scope.ALL
    from_scratch: bool = False  # starts from a fresh network
    policy: RegionPolicy = dataclasses.field(default_factory=RegionPolicy)
    own_teacher: bool = False  # the teacher is the network at this stage's start, not the task's
    # Takes the training set's labels and its count of exemplars; returns True for images to use.
    subset: Callable[[np.ndarray, int], np.ndarray] | None = None
    half_exemplars: bool = False  # every second image of a batch is an exemplar
    views: int = 1  # augmented copies of each image in a batch
    # Takes the gradients of a batch's new half and of its exemplars; returns the one to apply.
    steer: Callable[[Tree, Tree], Tree] | None = None
    # Takes the parameters after each step, their declarations and the classes; returns new ones.
    constrain: Callable[[Tree, Tree, Classes], Tree] | None = None
    conclude: Callable[[Outcome], Tree] | None = None  # returns the stage's final variables
    # Takes a parameter's path, as ("head", "kernel"); returns True if the stage may change it.
    trains: Callable[[ParameterPath], bool] | None = None
    optimiser: str | None = None  # in place of `train.optimiser`
    weight_decay: float | None = None  # in place of `train.weight_decay`
    start: Callable[[Outcome], Tree] | None = None  # returns the stage's first variables
    companion: Companion | None = None
    teacher: Teacher | None = None
    # If set, the newest branch trains alone, under a fresh head of this kind that is then dropped.
    own_head: str | None = None
    tasks: range | None = None  # the only tasks in which it runs

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", tuple(self.terms))  # a list has no hash
        if not self.terms:
            raise InputError(f"The stage {self.name!r} needs a loss term.")
        if self.steer and not self.half_exemplars:
            raise InputError("A stage that steers needs half_exemplars=True.")
        if self.own_teacher and self.teacher:
            raise InputError(
                "A stage has one teacher, so own_teacher=True leaves room for no other."
            )
        if self.optimiser:
            require_choice("A stage's optimiser", self.optimiser, dict.fromkeys(OPTIMISERS))

    def network_in(self, architecture: Architecture) -> Architecture:
        """Returns the network that the stage's steps run, in a task with this `architecture`."""
        if not self.own_head:
            return architecture
        if architecture.shares_trunk:
            raise InputError("A branch that shares a trunk cannot train alone, under an own_head.")
        return dataclasses.replace(architecture, branches=1, head=self.own_head)

    def frozen_parameters(self, architecture: Architecture) -> Tree:
        """Returns True for each parameter that the stage leaves as it is in all its entries."""

        def is_frozen(path: ParameterPath) -> bool:
            if self.scope is Scope.COMPANION or (self.scope is Scope.HEAD and not is_in_head(path)):
                return True
            return bool(self.trains and not self.trains(path))

        frozen = leaves_where(is_frozen, parameter_declarations(architecture))
        if self.scope is Scope.NEWEST_BRANCH:
            return jax.tree.map(operator.or_, frozen, in_earlier_branches(architecture))
        return frozen

    def frozen_modules(self, architecture: Architecture) -> frozenset[ParameterPath]:
        """Returns the paths of the modules in which the stage changes no parameter."""
        modules: dict[bool, set[ParameterPath]] = {True: set(), False: set()}
        for path, is_frozen in flatten_dict(self.frozen_parameters(architecture)).items():
            modules[is_frozen].update(path[:length] for length in range(1, len(path)))
        return frozenset(modules[True] - modules[False])

    @property
    def as_compiled(self) -> "Stage":
        """The stage without what only the host reads, so that alike stages compile once."""
        unread: dict[str, Any] = dict.fromkeys(("subset", "start", "conclude", "tasks"))
        return dataclasses.replace(self, name="", epochs=0, rate=0.0, **unread)

    @property
    def trains_backbone(self) -> bool:
        return self.scope not in (Scope.HEAD, Scope.COMPANION)

    @property
    def all_terms(self) -> tuple[Term, ...]:
        return (*self.terms, *(self.companion.terms if self.companion else ()))

    @property
    def isolates(self) -> bool:
        return self.policy != RegionPolicy() or self.scope is Scope.FREE_REGION

    @property
    def reads_teacher(self) -> bool:
        return any(term.reads_teacher for term in self.all_terms)

    @property
    def reads_previous_network(self) -> bool:
        return self.reads_teacher and not (self.own_teacher or self.teacher)

    @property
    def reads_statistics(self) -> bool:
        return any(term.reads_statistics for term in self.all_terms)
