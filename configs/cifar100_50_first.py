"""CIFAR-100 with 50 classes first and then 5 tasks of 10, under the paper's recipe.

    python -m aspil_jax.main --config=configs/cifar100_50_first.py

It needs a GPU. The paper does not use this protocol; much of the field does.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100.py")
    config.data.task_sizes = (50, 10, 10, 10, 10, 10)
    config.memo.train_trunk = False  # as MEMO's authors have it after so large a first task
    return config
