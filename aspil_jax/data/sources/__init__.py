"""The data sets, by name. Each has a reader here."""

from collections.abc import Callable
from pathlib import Path

from ml_collections import ConfigDict

from aspil_jax.data.images import Dataset
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import cifar100, cub200, digits, folder_set, imagenet, mini_imagenet

DATASETS: dict[str, Callable[[ConfigDict], Dataset]] = {
    "cifar100": lambda data: cifar100.load(Path(data.dir), data.mirror),
    "digits": lambda _: digits.load(),
    "folders": folder_set.load,
    "mini_imagenet": lambda data: mini_imagenet.load(Path(data.dir), Reading.of(data)),
    "cub200": lambda data: cub200.load(Path(data.dir), Reading.of(data), data.mirror),
    "imagenet100": lambda data: imagenet.load_100(Path(data.dir), Reading.of(data)),
    "imagenet_r": lambda data: imagenet.load_r(Path(data.dir), Reading.of(data)),
}
