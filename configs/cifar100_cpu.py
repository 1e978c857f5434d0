"""The reduced protocol with our most accurate recipe: 25 classes of real CIFAR-100 in 5 tasks.

    python -m aspil_jax.main --config=configs/cifar100_cpu.py

It is sized for two CPU cores. docs/results.md gives its accuracy and time, and what the recipe
is worth on validation images.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "cifar100_cpu", 3
    config.data.name = "cifar100"
    config.data.task_sizes = (5,) * 5
    config.data.augment = "autoaugment"
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.epochs = 28
    config.train.weight_decay = 2e-3
    for method in ("wa", "bic", "split_and_bridge"):
        config[method].later_decay = 2e-4  # PyCIL's for WA; ours outweighs their shrinking CE

    recipes.use_muon_recipe(config)
    config.aspil.rate = 0.1  # as every baseline has
    return config
