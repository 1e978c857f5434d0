"""CIFAR-100 with 50 classes first and then 5 tasks of 10, under the paper's recipe.

    python -m aspil_jax.main --config=configs/cifar100_50_first.py

It needs a GPU. The paper does not use this protocol; much of the field does.
"""

from pathlib import Path

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.load_config(Path(__file__).with_name("cifar100.py"))
    config.data.task_sizes = (50, 10, 10, 10, 10, 10)
    return config
