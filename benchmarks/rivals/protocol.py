"""The iCaRL experiment that every rival runs: its settings, schedule and loop over tasks."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
PADDING = 4


@dataclasses.dataclass(frozen=True)
class Settings:
    depths: list[int]  # the blocks of each level
    width: int
    stem_stride: int
    task_sizes: list[int]
    memory_size: int
    epochs: int
    batch_size: int
    rate: float
    momentum: float
    weight_decay: float
    last_gamma: float = 1.0  # of each block, at the start
    bfloat16: bool = False  # for the tuned loop on a CPU; on a GPU it always is

    def block_shapes(self) -> Iterator[tuple[int, int, int]]:
        """Each residual block's input channels, output channels and stride."""
        inputs = self.width
        for level, depth in enumerate(self.depths):
            for block in range(depth):
                outputs = self.width * 2**level
                yield inputs, outputs, 2 if level and not block else 1
                inputs = outputs

    def rates(self, images: int) -> np.ndarray:
        """[epochs, steps in an epoch] learning rates."""
        steps = self.epochs * math.ceil(images / self.batch_size)
        drops = sum(100 * np.arange(steps) >= percent * steps for percent in (48, 62, 80))
        return np.reshape(self.rate * 0.2**drops, (self.epochs, -1))


class Learner(abc.ABC):
    """A network and its training loop. Images are uint8 NHWC arrays on the host."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abc.abstractmethod
    def train(self, images: np.ndarray, labels: np.ndarray, old: int, seen: int) -> Iterator[None]:
        """Yields after dispatching each step. With `old` classes it distils its own start."""

    @abc.abstractmethod
    def peak_device_bytes(self) -> int:
        """0 on a CPU."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Returns once the device has finished the steps dispatched."""

    @abc.abstractmethod
    def features(self, images: np.ndarray) -> np.ndarray:
        """One row for each image, in evaluation mode."""


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _herd(features: np.ndarray, count: int) -> list[int]:
    mean, shortfall = features.mean(0), np.zeros_like(features[0])
    taken, picks = np.zeros(len(features)), []
    for _ in range(min(count, len(features))):
        shortfall += mean
        picks.append(best := int((features @ shortfall - taken).argmax()))
        taken[best] = np.inf
        shortfall -= features[best]
    return picks


def run_tasks(learner: Learner, data: dict[str, np.ndarray]) -> list[float]:
    """Trains, herds and scores each task, and returns the accuracy after each."""
    settings, accuracy = learner.settings, []
    memory, bounds = np.zeros(0, int), np.cumsum([0, *settings.task_sizes]).tolist()
    for old, seen in itertools.pairwise(bounds):
        is_new = (data["train_labels"] >= old) & (data["train_labels"] < seen)
        members = np.concatenate([memory, np.flatnonzero(is_new)])
        images, labels = data["train_images"][members], data["train_labels"][members]
        for _ in learner.train(images, labels, old, seen):
            pass

        features, share, kept = _unit(learner.features(images)), settings.memory_size // seen, []
        for label in range(seen):
            own = np.flatnonzero(labels == label)
            kept.append(own[:share] if label < old else own[_herd(features[own], share)])
        memory = members[np.concatenate(kept)]
        means = _unit(np.stack([features[own].mean(0) for own in kept]))

        tested = data["test_labels"] < seen
        predicted = (learner.features(data["test_images"][tested]) @ means.T).argmax(1)
        accuracy.append(100 * float((predicted == data["test_labels"][tested]).mean()))
    return accuracy
