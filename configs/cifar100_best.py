"""The paper's protocol with the recipe of `cifar100_cpu.py`. It has NOT been run at full size.

    python -m aspil_jax.main --config=configs/cifar100_best.py

It needs a GPU. Its settings were chosen on a network and a schedule far smaller than these, so
check them with `data.validation_per_class` before you rely on them.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_cpu.py")
    paper = recipes.bundled("cifar100.py")
    config.data.task_sizes = paper.data.task_sizes
    config.memory = paper.memory
    config.model = paper.model
    config.train.epochs = paper.train.epochs
    config.train.weight_decay = paper.train.weight_decay  # decay adds up over 7 times the epochs
    config.data.augment = "autoaugment_cutout"  # the usual pair for long schedules
    return config
