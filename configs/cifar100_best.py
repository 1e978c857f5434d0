"""`cifar100_kept.py` with the paper's 200 epochs a task.

    python -m aspil_jax.main --config=configs/cifar100_best.py

It needs a GPU, and has NOT been run to its end. Its network is one region's, so give the methods of
a fixed size `cifar100_muon.py` instead.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_kept.py")
    long = recipes.bundled("cifar100_muon.py")
    config.train.epochs = long.train.epochs
    config.train.weight_decay = long.train.weight_decay  # decay adds up over the epochs
    config.data.augment = long.data.augment
    return config
