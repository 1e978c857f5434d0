"""Orbax snapshots: one for each finished task, and a rolling one inside a stage."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.images import LabelledImages
from aspil_jax.errors import InputError
from aspil_jax.incremental.regions import Regions
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.encoder import FEATURE_TYPE, Encoder
from aspil_jax.models.network import Architecture
from aspil_jax.storage import encoder_file
from aspil_jax.storage.migrations import current_rolling_record, current_task_record
from aspil_jax.storage.store import Record, SnapshotStore
from aspil_jax.training.state import TrainState

Command = Literal["train", "learn"]


@dataclasses.dataclass(frozen=True)
class TaskSnapshot:
    """Everything saved after a task, which is enough to predict and to learn the next task."""

    architecture: Architecture
    variables: Tree
    regions: Regions
    memory: LabelledImages  # class by class, each in herding order
    class_means: np.ndarray | None  # for a method that classifies by them
    held_out_set: HeldOutSet | None  # after a run's last task, and after each `learn`
    config: dict[str, Any]  # config.json and results.json as of this task
    results: dict[str, Any]
    command: Command  # the one that learned this task
    notes: Tree = None  # for the method's next task
    confusion: np.ndarray | None = None  # [true class, predicted class] counts of test images
    encoder: Encoder | None = None  # if set, the kept "images" are its features

    @property
    def task_sizes(self) -> list[int]:
        return self.results["task_sizes"]

    @property
    def task(self) -> int:
        return len(self.task_sizes)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.encoder.image_shape if self.encoder else self.memory.images.shape[1:]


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


class Checkpoints:
    """The snapshots of one workdir."""

    def __init__(self, workdir: Path) -> None:
        self._tasks = SnapshotStore(workdir / "checkpoints" / "tasks")
        self._rolling = SnapshotStore(workdir / "checkpoints" / "rolling", keep=1)
        self._encoder_file = workdir / "checkpoints" / "encoder.safetensors"

    def finished_tasks(self) -> list[int]:
        return self._tasks.numbers()

    def is_empty(self) -> bool:
        return not self._tasks.numbers() and not self._rolling.numbers()

    def require_usable_path(self) -> None:
        # Orbax reads its own path as a glob pattern, and would save snapshots that cannot load.
        if "[" in (path := str(self._tasks.folder.parents[1])):
            raise InputError(
                f"Orbax cannot save under a path with '[' in it, as {path} has. "
                "Choose another --workdir."
            )

    def save_task(self, snapshot: TaskSnapshot) -> None:
        optional = {
            "regions": snapshot.regions,
            "class_means": snapshot.class_means,
            "memory": snapshot.memory._asdict(),
            "notes": snapshot.notes,
            "confusion": snapshot.confusion,
        }
        if snapshot.held_out_set:
            optional |= snapshot.held_out_set._asdict() | {
                "held_out": snapshot.held_out_set.held_out._asdict()
            }
        arrays = {"variables": snapshot.variables}
        for name, tree in optional.items():
            if any(leaf.size for leaf in jax.tree.leaves(tree)):  # orbax refuses empty arrays
                arrays[name] = tree
        record: Record = {
            "architecture": dataclasses.asdict(snapshot.architecture),
            "image_shape": snapshot.memory.images.shape[1:],
            "config": snapshot.config,
            "results": snapshot.results,
            "command": snapshot.command,
        }
        if snapshot.encoder:
            record["encoder"] = snapshot.encoder.digest
            if snapshot.task == 1:
                encoder_file.write(self._encoder_file, snapshot.encoder)
        self._tasks.save(snapshot.task, arrays, record)
        self.discard_rolling()

    def load_task(self, task: int) -> TaskSnapshot:
        arrays, record = self._tasks.load(task)
        record = current_task_record(record)
        encoder = None
        if "encoder" in record:
            encoder = encoder_file.read(self._encoder_file, record["encoder"])
        none = {
            "images": np.zeros((0, *record["image_shape"]), FEATURE_TYPE if encoder else np.uint8),
            "labels": np.zeros(0, np.int32),
        }
        memory, held_out = (LabelledImages(**arrays.get(n, none)) for n in ("memory", "held_out"))
        held_out_set = None
        if "digests" in arrays:
            held_out_set = HeldOutSet(held_out, arrays["held_out_counts"], arrays["digests"])
        return TaskSnapshot(
            Architecture(**record["architecture"]),
            arrays["variables"],
            arrays.get("regions", {}),
            memory,
            arrays.get("class_means"),
            held_out_set,
            record["config"],
            record["results"],
            record["command"],
            arrays.get("notes"),
            arrays.get("confusion"),
            encoder,
        )

    def discard_task(self, task: int) -> None:
        self._discard(self._tasks.folder / str(task))

    def save_rolling(self, snapshot: RollingSnapshot) -> None:
        record = {
            "task": snapshot.task,
            "stage": snapshot.stage,
            **dataclasses.asdict(snapshot.log),
        }
        self._rolling.save(max(self._rolling.numbers(), default=0) + 1, snapshot.arrays, record)

    def load_rolling(self, task: int) -> RollingSnapshot | None:
        """Returns the rolling snapshot if there is one from `task`, and otherwise None."""
        if not (numbers := self._rolling.numbers()):
            return None
        arrays, record = self._rolling.load(numbers[-1])
        record = current_rolling_record(record)
        if record["task"] != task:
            return None
        log = TaskLog(record["seconds"], record["diagnoses"])
        return RollingSnapshot(task, record["stage"], log, arrays)

    def claim_rolling(self, task: int, fingerprint: str) -> None:
        """Claims the rolling snapshot for a `learn` call, and discards one left by another call.

        Two calls are the same if they have the same task and fingerprint.
        """
        claim = self._rolling.folder / f"claim-{task}-{fingerprint}"
        if not claim.exists():
            self.discard_rolling()
            self._rolling.folder.mkdir(parents=True)
            claim.touch()

    def is_claimed(self, task: int) -> bool:
        """Returns whether a `learn` call began `task` and did not finish it."""
        return any(self._rolling.folder.glob(f"claim-{task}-*"))

    def discard_rolling(self) -> None:
        self._discard(self._rolling.folder)

    def _discard(self, folder: Path) -> None:
        # Renamed first: a kill in the middle of deleting must not leave half a snapshot in view.
        discarded = self._rolling.folder.with_name("discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(discarded))
