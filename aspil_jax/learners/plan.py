"""Checks a config, and turns it into the plan of a run."""

import dataclasses
import math
import warnings

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data.images import LabelledImages
from aspil_jax.data.tasks import Curriculum, load_curriculum
from aspil_jax.errors import InputError
from aspil_jax.incremental.branch_cache import BranchCache
from aspil_jax.incremental.metrics import Scores
from aspil_jax.inference.encoding import Encoding
from aspil_jax.learners.network_checks import require_network_suits
from aspil_jax.learners.step_settings import setup_of
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import Method
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.encoders.as_backbone import as_backbone
from aspil_jax.models.encoders.encoder import has_adapters
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.models.network import Architecture
from aspil_jax.storage.snapshots import Command, TaskSnapshot
from aspil_jax.training.batches import steps_per_epoch
from aspil_jax.training.state import Setup

_HEAD_GROWTH = 32  # classes added at a time, since each new head size recompiles every stage
_MOST_STEPS = 20_000_000  # in a task; the schedules count hundredths of them in 32 bits


@dataclasses.dataclass(frozen=True)
class Plan:
    """Everything that a run needs before its first step."""

    config: ConfigDict
    method: Method
    setup: Setup
    curriculum: Curriculum
    first_memory: int  # exemplars held before the curriculum's first task
    pretrained: pretrained.Weights | None
    command: Command
    encoding: Encoding | None  # if set, the curriculum holds its features in place of images
    # The run that trains the encoder's adapters. Until it has, the curriculum still holds images.
    adaptation: "Plan | None" = None
    branch_cache: BranchCache = dataclasses.field(default_factory=BranchCache)

    @property
    def tasks(self) -> range:
        return range(self.curriculum.first_task, len(self.curriculum.task_sizes) + 1)

    def architecture_of(self, task: int) -> Architecture:
        """Returns the network of `task`, which may also be the task before the plan's first."""
        architecture = self.method.architecture
        if self.method.grow:
            for _ in range(max(self.tasks[0] - 1, 1), task):
                architecture = self.method.grow(architecture)
        return architecture

    def training_set(self, task: int, memory: LabelledImages) -> LabelledImages:
        if self.method.keeps_all_data:
            return self.curriculum.train.of_classes(0, self.curriculum.classes_after(task))
        return memory.joined(self.curriculum.new_images(task))

    def training_set_size(self, task: int) -> int:
        earlier, seen = (
            int(np.sum(self.curriculum.train.labels < self.curriculum.classes_after(number)))
            for number in (task - 1, task)
        )
        if task == self.tasks[0]:
            return self.first_memory + seen
        replayed = earlier if self.method.keeps_all_data else self.method.memory_size or 0
        return seen - earlier + min(replayed, earlier)

    def scores(self, predicted: np.ndarray, task: int) -> Scores:
        """Returns the scores of `predicted`, one class for each of the task's test images."""
        curriculum = self.curriculum
        labels = curriculum.test.labels[curriculum.test.labels < curriculum.classes_after(task)]
        full_counts = curriculum.held_out_set.held_out_counts if curriculum.held_out_set else None
        return Scores.of(predicted, labels, curriculum.task_sizes[:task], full_counts)

    def steps_of(self, task: int, stages: int | None = None, images: int | None = None) -> int:
        """Returns the number of steps in the task's first `stages` stages, or by default in all.

        Without its count of training `images`, the memory is taken to be as full as it can be.
        """
        if self.adaptation and task == 1:
            return self.adaptation.steps_of(task, stages, images)
        epochs = sum(stage.epochs for stage in self.method.stages(task)[:stages])
        images = images or self.training_set_size(task)
        return epochs * steps_per_epoch(images, self.setup.batch_size)


def encoding_of(
    config: ConfigDict,
    saved: TaskSnapshot | None,
    deadline: float = math.inf,
    has_cache: bool = True,
) -> Encoding | None:
    """Returns the config's encoder, ready to run. A `saved` model's own copy needs no download."""
    if not config.model.encoder:
        return None
    encoder = saved.encoder if saved else None
    encoder = encoder or load_encoder(config.model.encoder, config.data.image_size)
    return Encoding(encoder, config.train.precision, deadline, has_cache)


def make_plan(
    config: ConfigDict,
    curriculum: Curriculum | None = None,
    saved: TaskSnapshot | None = None,
    encoding: Encoding | None = None,
) -> Plan:
    """Checks the config, loads the data, and returns the plan.

    The data is the config's data set, unless `learn` gives a `curriculum` that follows `saved`.
    `encoding` is what `encoding_of` returns for the config.
    """
    command: Command = "learn" if curriculum else "train"
    method = declare_method(config)
    setup = setup_of(config, method, config.data.augment)
    architecture, weights = saved.architecture if saved else method.architecture, None
    if config.model.pretrained and not saved:
        architecture, weights = _pretrained(config.model.pretrained, architecture)
    if not curriculum:
        curriculum = load_curriculum(config.data, encoding.encoder.shape.side if encoding else 0)
        if encoding and not awaits_adapters(method, encoding):
            curriculum = curriculum.encoded(encoding.with_progress)
    shape = encoding.feature_shape if encoding else curriculum.train.images.shape[1:]
    architecture = _fitted(architecture, shape, len(curriculum.class_names))
    method = dataclasses.replace(method, architecture=architecture)
    setup = dataclasses.replace(setup, architecture=architecture)
    if method.memory_size is not None and method.memory_size < len(curriculum.class_names):
        warnings.warn(
            f"memory.size is {method.memory_size}, fewer than the {len(curriculum.class_names)} "
            "classes, so some will keep no exemplar.",
            stacklevel=2,
        )
    first_memory = len(saved.memory.labels) if saved else 0
    plan = Plan(config, method, setup, curriculum, first_memory, weights, command, encoding)
    for task in {*plan.tasks, max(plan.tasks[0], 2)}:  # a model must be able to learn on
        require_network_suits(method, task, plan.architecture_of(task), config.method)
    if encoding and awaits_adapters(method, encoding):
        plan = dataclasses.replace(plan, adaptation=_adaptation(plan, encoding))
    if (steps := max(map(plan.steps_of, plan.tasks))) > _MOST_STEPS:
        raise InputError(
            f"A task would take {steps:,} steps, and the limit is {_MOST_STEPS:,}. Choose fewer "
            "train.epochs, or a smaller train.epoch_scale."
        )
    return plan


def awaits_adapters(method: Method, encoding: Encoding) -> bool:
    """Returns whether the method has yet to change the encoder, which must not run until then."""
    return bool(method.adapter_stage) and not has_adapters(encoding.encoder.variables)


def _pretrained(source: str, architecture: Architecture) -> tuple[Architecture, pretrained.Weights]:
    if architecture.backbone == "vit":
        return as_backbone(load_encoder(source), architecture)
    return architecture, pretrained.load(source, architecture)


def _fitted(architecture: Architecture, shape: tuple[int, ...], classes: int) -> Architecture:
    """Returns the architecture for inputs of `shape`, with room in its head for `classes`."""
    capacity = architecture.capacity
    if classes > capacity:
        capacity = math.ceil(classes / _HEAD_GROWTH) * _HEAD_GROWTH
    return dataclasses.replace(
        architecture, image_size=shape[:2], input_channels=shape[2], capacity=capacity
    )


def _adaptation(plan: Plan, encoding: Encoding) -> Plan:
    """Returns the plan that trains the adapters, with RanPAC's head, augmentation and schedule."""
    assert plan.method.adapter_stage
    on_pixels = Architecture("vit", 0, "plain", "cosine", plan.method.architecture.capacity)
    architecture, weights = as_backbone(encoding.encoder, on_pixels, has_adapters=True)
    method = Method(architecture, (plan.method.adapter_stage,), (), memory_size=None)
    setup = dataclasses.replace(
        setup_of(plan.config, method, "photo"), schedule="cosine", precision=encoding.precision
    )
    return dataclasses.replace(plan, method=method, setup=setup, pretrained=weights, encoding=None)
