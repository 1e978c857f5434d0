"""Checks a config, and turns it into the plan that trains a network."""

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
from aspil_jax.learners.course import Course
from aspil_jax.learners.network_checks import require_network_suits
from aspil_jax.learners.step_settings import setup_of
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import Method
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.encoders.as_backbone import as_backbone
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.models.network import Architecture
from aspil_jax.storage.snapshots import MadeBy, NetworkSnapshot, TaskSnapshot
from aspil_jax.training.batches import steps_per_epoch
from aspil_jax.training.state import Setup

_HEAD_GROWTH = 32  # classes added at a time, since each new head size recompiles every stage
_MOST_STEPS = 20_000_000  # in a task; the schedules count hundredths of them in 32 bits


@dataclasses.dataclass(frozen=True)
class Plan(Course):
    """Everything that a network needs before its first step."""

    method: Method
    setup: Setup
    first_memory: int  # exemplars held before the curriculum's first task
    pretrained: pretrained.Weights | None
    branch_cache: BranchCache = dataclasses.field(default_factory=BranchCache)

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
        old, seen = (self.curriculum.classes_after(number) for number in (task - 1, task))
        counts = np.bincount(self.curriculum.train.labels, minlength=seen)[:seen]
        if task == self.tasks[0] or self.method.keeps_all_data:
            return self.first_memory + int(counts.sum())
        available = np.minimum(counts[:old], self.method.memory_per_class or counts.max()).sum()
        return int(counts[old:].sum() + min(available, self.method.memory_budget(old)))

    def scores(self, predicted: np.ndarray, task: int) -> Scores:
        """Returns the scores of `predicted`, one class for each of the task's test images."""
        return self.answered(predicted, task).scores(self.curriculum.task_sizes[:task], predicted)

    def steps_of(self, task: int, stages: int | None = None, images: int | None = None) -> int:
        """Returns the number of steps in the task's first `stages` stages, or by default in all.

        Without its count of training `images`, the memory is taken to be as full as it can be.
        """
        epochs = sum(stage.epochs for stage in self.method.stages(task)[:stages])
        images = images or self.training_set_size(task)
        return epochs * steps_per_epoch(images, self.setup.batch_size)


def make_plan(
    config: ConfigDict,
    curriculum: Curriculum | None = None,
    saved: TaskSnapshot | None = None,
    encoding: Encoding | None = None,
) -> Plan:
    """Checks the config of a method that trains, loads the data, and returns the plan.

    The data is the config's data set, unless `learn` gives a `curriculum` that follows `saved`.
    `encoding` is what `encoding_of` returns for the config.
    """
    command: MadeBy = "learn" if curriculum else "train"
    method = declare_method(config)
    assert isinstance(method, Method)
    setup = setup_of(config, method, config.data.augment)
    architecture, weights = method.architecture, None
    if isinstance(saved, NetworkSnapshot):
        architecture = saved.architecture
    elif config.model.pretrained:
        architecture, weights = _pretrained(config.model.pretrained, architecture)
    if not curriculum:
        curriculum = load_curriculum(config.data, encoding.encoder.shape.side if encoding else 0)
        curriculum = curriculum.encoded(encoding.with_progress) if encoding else curriculum
    shape = curriculum.train.images.shape[1:]
    architecture = dataclasses.replace(architecture, image_size=shape[:2], input_channels=shape[2])
    architecture = with_room_for(architecture, len(curriculum.class_names))
    method = dataclasses.replace(method, architecture=architecture)
    setup = dataclasses.replace(setup, architecture=architecture)
    classes = len(curriculum.class_names)
    if method.memory_size is not None and method.memory_budget(classes) < classes:
        warnings.warn(
            f"memory.size is {method.memory_size}, fewer than the {classes} classes, so some will "
            "keep no exemplar.",
            stacklevel=2,
        )
    first_memory = len(saved.memory.labels) if saved else 0
    plan = Plan(config, curriculum, command, encoding, method, setup, first_memory, weights)
    for task in {*plan.tasks, max(plan.tasks[0], 2)}:  # a model must be able to learn on
        require_network_suits(method, task, plan.architecture_of(task), config.method)
    if (steps := max(map(plan.steps_of, plan.tasks))) > _MOST_STEPS:
        raise InputError(
            f"A task would take {steps:,} steps, and the limit is {_MOST_STEPS:,}. Choose fewer "
            "train.epochs, or a smaller train.epoch_scale."
        )
    return plan


def _pretrained(source: str, architecture: Architecture) -> tuple[Architecture, pretrained.Weights]:
    if architecture.backbone == "vit":
        return as_backbone(load_encoder(source), architecture)
    return architecture, pretrained.load(source, architecture)


def with_room_for(architecture: Architecture, classes: int) -> Architecture:
    """Returns the architecture with room in its head for `classes`."""
    if classes <= architecture.capacity:
        return architecture
    capacity = math.ceil(classes / _HEAD_GROWTH) * _HEAD_GROWTH
    return dataclasses.replace(architecture, capacity=capacity)
