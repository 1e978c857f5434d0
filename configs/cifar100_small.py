"""The paper's 100 classes, 10 tasks and 2,000 exemplars, with a network and schedule for a CPU.

    python -m aspil_jax.main --config=configs/cifar100_small.py

It has the network, epochs and recipe of `cifar100_cpu.py`. docs/results.md gives its accuracy and
time.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_cpu.py")
    config.data.task_sizes = (10,) * 10
    config.memory.size = 2000
    return config
