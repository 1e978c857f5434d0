"""Checks a config, and turns it into the plan of a run."""

import dataclasses
import math
import warnings

import jax
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.fields import FIELDS
from aspil_jax.data.augment.pipelines import AUGMENTATIONS
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.tasks import Curriculum, load_curriculum
from aspil_jax.errors import InputError, require_choice
from aspil_jax.incremental.metrics import Scores
from aspil_jax.inference.encoding import Encoding
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import Method
from aspil_jax.models.backbones import pretrained
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.storage.snapshots import Command, TaskSnapshot
from aspil_jax.system import runtime
from aspil_jax.training.batches import steps_per_epoch
from aspil_jax.training.state import Setup

_HEAD_GROWTH = 32  # classes added at a time, since each new head size recompiles every stage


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

    @property
    def tasks(self) -> range:
        return range(self.curriculum.first_task, len(self.curriculum.task_sizes) + 1)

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

    def steps_of(self, task: int, stages: int | None = None) -> int:
        """Returns the number of steps in the task's first `stages` stages, or by default in all."""
        epochs = sum(stage.epochs for stage in self.method.stages(task)[:stages])
        return epochs * steps_per_epoch(self.training_set_size(task), self.setup.batch_size)


def encoding_of(
    config: ConfigDict, saved: TaskSnapshot | None, deadline: float = math.inf
) -> Encoding | None:
    """Returns the config's encoder, ready to run. A `saved` model's own copy needs no download."""
    if not config.model.encoder:
        return None
    encoder = saved.encoder if saved and saved.encoder else load_encoder(config.model.encoder)
    return Encoding(encoder, config.train.precision, deadline)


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
    if curriculum:
        method = _with_room_for(len(curriculum.class_names), method, saved)
    require_choice("data.augment", augment := config.data.augment, AUGMENTATIONS)
    if encoding:
        sized = dataclasses.replace(method.architecture, input_channels=encoding.feature_shape[-1])
        method = dataclasses.replace(method, architecture=sized)
        if augment != "none":
            warnings.warn(
                "An encoder sees each image once, so data.augment has no effect.", stacklevel=2
            )
            augment = "none"
    train, devices = config.train, jax.device_count()
    if train.batch_size % devices and not method.solve:
        raise InputError(
            f"train.batch_size is {train.batch_size}, which {devices} devices cannot share evenly. "
            f"Choose a multiple of {devices}, or use fewer devices."
        )
    is_halved = any(stage.half_exemplars for stage in method.first_task + method.later_tasks)
    if is_halved and train.batch_size % (2 * devices):
        raise InputError(
            f"train.batch_size is {train.batch_size}, but {config.method} gives half of each "
            f"device's batch to exemplars. Choose a multiple of {2 * devices}."
        )
    momentum = train.momentum if method.momentum is None else method.momentum
    if train.momentum not in (momentum, FIELDS["train.momentum"].default):
        warnings.warn(
            f"train.momentum does not reach {config.method}, which has its own of {momentum} in "
            f"this config. Set {config.method}.momentum instead.",
            stacklevel=2,
        )
    setup = Setup(
        method.architecture,
        AUGMENTATIONS[augment],
        train.batch_size,
        momentum,
        train.weight_decay,
        runtime.fastest_precision() if train.precision == "auto" else train.precision,
        train.steps_per_dispatch or runtime.fastest_steps_per_dispatch(),
        train.schedule,
        train.warmup_share,
        train.mixup,
        train.label_smoothing,
        train.averaged_share,
        train.optimiser,
        method.decays_vectors,
    )
    if not curriculum:
        curriculum = load_curriculum(config.data, encoding.encoder.shape.side if encoding else 0)
        curriculum = curriculum.encoded(encoding.with_progress) if encoding else curriculum
    if method.memory_size is not None and method.memory_size < len(curriculum.class_names):
        warnings.warn(
            f"memory.size is {method.memory_size}, fewer than the {len(curriculum.class_names)} "
            "classes, so some will keep no exemplar.",
            stacklevel=2,
        )
    weights = None
    if config.model.pretrained and not saved:
        weights = pretrained.load(config.model.pretrained, method.architecture)
    first_memory = len(saved.memory.labels) if saved else 0
    return Plan(config, method, setup, curriculum, first_memory, weights, command, encoding)


def _with_room_for(classes: int, method: Method, saved: TaskSnapshot | None) -> Method:
    architecture = saved.architecture if saved else method.architecture
    if classes > architecture.capacity:
        capacity = math.ceil(classes / _HEAD_GROWTH) * _HEAD_GROWTH
        architecture = dataclasses.replace(architecture, capacity=capacity)
    return dataclasses.replace(method, architecture=architecture)
