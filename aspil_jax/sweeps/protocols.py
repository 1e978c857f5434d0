"""Each of the paper's protocols, in full and in two sizes for a CPU."""

from typing import NamedTuple

from ml_collections import ConfigDict

from aspil_jax.config.files import load_bundled
from aspil_jax.config.values import with_overrides

SIZES = ("full", "small", "reduced")


class Protocol(NamedTuple):
    name: str
    full_config: str
    full: dict[str, object]  # changes to that config
    reduced: dict[str, object]  # changes to cifar100_cpu_sgd.py

    def config(self, size: str) -> ConfigDict:
        if size == "reduced":
            return _changed("cifar100_cpu_sgd.py", self.reduced)
        full = _changed(self.full_config, self.full)
        if size == "full":
            return full
        classes = {"data.name": full.data.name, "data.task_sizes": full.data.task_sizes}
        return _changed("cifar100_small.py", classes)


def _changed(file: str, changes: dict[str, object]) -> ConfigDict:
    return with_overrides(load_bundled(file), {k: str(value) for k, value in changes.items()})


_SMALL_MINI = {"data.name": "mini_imagenet", "memory.size": 400}

CIFAR = Protocol("cifar100", "cifar100.py", {}, {})
CIFAR_6 = Protocol(
    "cifar100_6",
    "cifar100.py",
    {"data.task_sizes": (5, 15, 20, 20, 20, 20)},  # the paper gives no sizes; these are Table 2's
    {"data.task_sizes": (2, 3, 5, 5, 5, 5)},
)
MINI = Protocol(
    "mini_imagenet", "mini_imagenet.py", {}, {**_SMALL_MINI, "data.task_sizes": (4,) * 5}
)
MINI_5 = MINI._replace(
    name="mini_imagenet_5", full={"data.task_sizes": (20,) * 5, "train.epochs": 100}
)
MINI_6 = Protocol(
    "mini_imagenet_6",
    "mini_imagenet_6.py",
    {},
    {**_SMALL_MINI, "data.task_sizes": (2, 2, 4, 4, 4, 4)},
)
CUB = Protocol("cub200", "cub200.py", {}, {"data.name": "cub200", "memory.size": 250})
