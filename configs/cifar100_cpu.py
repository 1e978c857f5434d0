"""The reduced protocol with our most accurate recipe: 25 classes of real CIFAR-100 in 5 tasks.

    python -m aspil_jax.main --config=configs/cifar100_cpu.py

It is sized for two CPU cores. docs/results.md gives its accuracy and time, and what the recipe
is worth on validation images.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.data.task_sizes = (5,) * 5
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.epochs = 28
    config.train.weight_decay = 2e-3
    return config
