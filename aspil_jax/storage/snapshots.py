"""What a snapshot holds: the model after a task or an edit, or the state inside a stage."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.known_images import KnownImages
from aspil_jax.data.pixels import Reading
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import Basis, Head, HeadSettings, solved
from aspil_jax.incremental.class_table import ClassTable
from aspil_jax.incremental.regions import Regions
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.encoder import Encoder
from aspil_jax.models.network import Architecture
from aspil_jax.training.state import TrainState

MadeBy = Literal["train", "learn", "edit"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskSnapshot:
    """Everything saved after a task or an edit: enough to predict, and to learn the next task."""

    memory: LabelledImages  # a network's exemplars, or the features of all of a head's images
    held_out_set: HeldOutSet | None  # after a run's last task, and after each `learn`
    config: dict[str, Any]  # config.json and results.json as of this task
    results: dict[str, Any]
    command: MadeBy  # the one that saved it
    confusion: np.ndarray | None = None  # [true class, predicted class] counts of test images
    encoder: Encoder | None = None  # if set, the kept "images" are its features
    logit_scale: float = 1.0  # calibrates the probabilities

    @property
    def class_names(self) -> list[str]:
        return self.results["class_names"]

    @property
    def task_sizes(self) -> list[int]:
        """How many of the model's classes each task brought, leaving out any that are gone."""
        return np.bincount(ClassTable.of(self.results).tasks, minlength=self.task + 1)[1:].tolist()

    @property
    def task(self) -> int:
        return len(self.results["task_sizes"])

    @property
    def revision(self) -> int:
        return self.results["revision"]

    @property
    def is_of_an_experiment(self) -> bool:
        """Whether all of its tasks came from a config's data set."""
        return self.task <= len(self.config["data"]["task_sizes"])

    @property
    def known(self) -> KnownImages:
        return self.held_out_set.known if self.held_out_set else KnownImages()

    @property
    def kept_counts(self) -> np.ndarray:
        """By class, how many images it holds, as exemplars or held out."""
        held_out = (
            self.held_out_set.held_out.labels if self.held_out_set else self.memory.labels[:0]
        )
        return np.bincount(np.r_[self.memory.labels, held_out], minlength=len(self.class_names))

    @property
    def given_counts(self) -> np.ndarray:
        """By class, how many images it was given, or those it keeps where there is no record."""
        labels = self.known.labels[self.known.is_live]
        return np.maximum(np.bincount(labels, minlength=len(self.class_names)), self.kept_counts)

    @property
    def reading(self) -> Reading:
        return Reading.of(self.config["data"], self.image_shape)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.encoder.image_shape if self.encoder else self.memory.images.shape[1:]


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkSnapshot(TaskSnapshot):
    architecture: Architecture
    variables: Tree
    regions: Regions
    class_means: np.ndarray | None = None  # for a method that classifies by them
    notes: Tree = None  # for the method's next task
    # The label of each row of the head and of the means, while a merged class has several rows.
    row_labels: np.ndarray | None = None
    exemplar_values: np.ndarray | None = None  # the method's row for each image in `memory`


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadSnapshot(TaskSnapshot):
    """A head in closed form. It has its `settings`, its `solved_head`, or both."""

    settings: HeadSettings | None = None
    solved_head: Head | None = None
    basis: Basis | None = None  # from this revision or another

    @functools.cached_property
    def with_head(self) -> "HeadSnapshot":
        """The same snapshot with its `solved_head`, and the basis that gave it."""
        if self.solved_head:
            return self
        assert self.settings
        head, basis, _ = solved(self.settings, Distinct.of(self.memory), self.basis)
        return dataclasses.replace(self, solved_head=head, basis=basis)

    @property
    def head(self) -> Head:
        assert self.with_head.solved_head
        return self.with_head.solved_head


@dataclasses.dataclass(frozen=True)
class TaskLog:
    """What has been recorded so far in a task, by stage."""

    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    diagnoses: dict[str, dict[str, float | None]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class RollingSnapshot:
    """The state of an unfinished stage, from which training can resume."""

    task: int
    stage: int  # its index among the task's stages
    log: TaskLog
    arrays: dict[str, np.ndarray]  # the `TrainState`, by path

    @property
    def steps_done(self) -> int:
        return int(self.arrays["step"])

    @staticmethod
    def arrays_of(state: TrainState) -> dict[str, np.ndarray]:
        return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}

    def state_like(self, template: TrainState) -> TrainState:
        return jax.tree.map_with_path(lambda path, _: self.arrays[_name(path)], template)


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
