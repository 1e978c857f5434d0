"""The `Method` record, and helpers for declaring one."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.errors import InputError, require_choice
from aspil_jax.heads.head import HeadSettings
from aspil_jax.incremental.exemplars import choose_exemplars
from aspil_jax.inference.embedder import Embedding
from aspil_jax.models.channels import Tree
from aspil_jax.models.head import HEADS
from aspil_jax.models.network import Architecture
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import CrossEntropy, Distillation, Term, new_share, old_share

# (1 - λ) CE + λ KD, where λ is the old classes' share of all.
SHARED_BY_CLASS_COUNT = (CrossEntropy(times=new_share), Distillation(times=old_share))


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn incrementally: a network, the stages of each task, and a memory."""

    architecture: Architecture
    first_task: tuple[Stage, ...]
    later_tasks: tuple[Stage, ...]
    memory_size: int | None  # exemplars replayed beside the new images; None if it has no memory
    keeps_all_data: bool = False  # replays every earlier image instead: an upper bound
    nearest_mean: bool = False  # classifies by the exemplars' class means, not by the head
    take_notes: Callable[[Outcome], Tree] | None = None  # arrays for the next task's terms
    momentum: float | None = None  # in place of `train.momentum`
    decays_vectors: bool = True  # weight decay reaches γ, β, biases and thresholds too
    reads_channel_spaces: bool = False  # in a term or a hook; isolation need not say so
    # Takes the outcome, its training set's embedding and the memory's size; returns the indices of
    # the images to keep, best first. It replaces herding.
    choose_exemplars: Callable[[Outcome, Embedding, int], np.ndarray] | None = None
    # Takes the outcome and that embedding; returns a row for each image, kept with the exemplars.
    exemplar_values: Callable[[Outcome, Embedding], np.ndarray] | None = None
    # Takes a task's architecture; returns the next task's.
    grow: Callable[[Architecture], Architecture] | None = None
    memory_per_class: int = 0  # if set, each class keeps this many, whatever `memory_size` is

    def __post_init__(self) -> None:
        if any(stage.reads_previous_network for stage in self.first_task):
            raise InputError("The first task has no teacher, so none of its terms may read one.")
        if self.nearest_mean and self.memory_size is None:
            raise InputError("nearest_mean needs a memory_size. With 0, only the means are kept.")
        if (self.choose_exemplars or self.exemplar_values) and self.memory_size is None:
            raise InputError("choose_exemplars and exemplar_values need a memory_size.")

    @property
    def learns_known_classes(self) -> bool:
        """Whether a later task makes use of an old class's label."""
        last_terms = self.later_tasks[-1].terms if self.later_tasks else ()
        return not any(isinstance(t, CrossEntropy) and t.new_classes_only for t in last_terms)

    @property
    def needs_channel_spaces(self) -> bool:
        stages = (*self.first_task, *self.later_tasks)
        return self.reads_channel_spaces or any(stage.isolates for stage in stages)

    def memory_budget(self, classes: int) -> int:
        """Returns the most exemplars that a model of `classes` classes keeps."""
        return self.memory_per_class * classes or self.memory_size or 0

    def stages(self, task: int) -> tuple[Stage, ...]:
        stages = self.first_task if task == 1 else self.later_tasks
        return tuple(stage for stage in stages if stage.tasks is None or task in stage.tasks)


@dataclasses.dataclass(frozen=True)
class SolvedMethod:
    """A head in closed form on a frozen encoder. Its model keeps the features of every image."""

    head: HeadSettings
    adapter_stage: Stage | None = None  # trains adapters in the encoder, on the first task's pixels


def herding(outcome: Outcome, embedding: Embedding, budget: int) -> np.ndarray:
    """Returns the indices of the exemplars that iCaRL's herding keeps, by class and best first.

    It is what a method does without a `choose_exemplars` of its own, and takes the same arguments.
    """
    return choose_exemplars(outcome.training_set, embedding.features, outcome.exemplars, budget)


def with_one_more_branch(architecture: Architecture, limit: float = math.inf) -> Architecture:
    """Returns the architecture with a further branch, unless it has `limit` of them."""
    return dataclasses.replace(architecture, branches=int(min(architecture.branches + 1, limit)))


def plain_architecture(config: ConfigDict, head: str) -> Architecture:
    """Returns the config's backbone with the given head, and with no SLM or GBF."""
    require_choice("The method's head", head, HEADS, extensible=True)
    require_one_input(config)
    model = config.model
    return Architecture(
        "perceptron" if model.encoder else model.backbone,
        model.width,
        model.stem,
        head,
        capacity=sum(config.data.task_sizes),
        # Pretrained features lose much of their worth under a few classes' statistics.
        fixed_statistics=bool(model.pretrained),
        reads_features=bool(model.encoder),
        averages_flips=model.average_flips,
    )


def require_one_input(config: ConfigDict) -> None:
    """Raises if the config's settings disagree on what the model reads."""
    model = config.model
    if model.encoder and model.pretrained:
        raise InputError(
            "model.pretrained is for a network that reads pixels, so it cannot go with an "
            "encoder. Choose one of the two."
        )
    if model.average_flips and (model.encoder or not config.data.flip):
        raise InputError(
            "model.average_flips is for a network that trains on mirrored pixels, so it cannot go "
            "with an encoder or with data.flip=false."
        )


def scaled_epochs(config: ConfigDict, epochs: int) -> int:
    return max(1, round(epochs * config.train.epoch_scale))


def epoch_budget(config: ConfigDict) -> int:
    """Returns how many epochs of each task may update the backbone."""
    return scaled_epochs(config, config.train.epochs)


def multiple_of_budget(config: ConfigDict, factor: float) -> int:
    return max(1, round(factor * epoch_budget(config)))


def share_of_budget(config: ConfigDict, share: float) -> int:
    """Returns `share` of the epoch budget: at least one epoch and, if possible, not all of them."""
    budget = epoch_budget(config)
    return max(1, min(round(budget * share), budget - 1))


def one_stage(
    config: ConfigDict,
    rate: float | None = None,
    head: str | None = None,
    terms: tuple[Term, ...] = (CrossEntropy(),),
    first_terms: tuple[Term, ...] = (CrossEntropy(),),
    **options: Any,
) -> Method:
    """Returns a method that trains each task in one stage, with the config's epochs and memory.

    The first task uses `first_terms`. Later ones use `terms`, and pass `options` to their `Stage`.
    Without a `rate`, the rate and head are those of `replay`, so that the two start alike. With
    one, the head is "linear" unless it is given.
    """
    if rate is None:
        rate, head = config.replay.rate, head or config.replay.head
    first = Stage("train", epoch_budget(config), rate, first_terms)
    later = dataclasses.replace(first, terms=terms, **options)
    return Method(
        plain_architecture(config, head or "linear"), (first,), (later,), config.memory.size
    )
