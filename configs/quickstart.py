"""The whole method on scikit-learn's 8x8 digits, in 5 tasks of 2 classes. It needs no network.

    python -m aspil_jax.main --config=configs/quickstart.py

Expect an average accuracy above 90, in two to four minutes on a CPU.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.data.name = "digits"
    config.data.task_sizes = (2,) * 5
    config.data.augment = "none"  # a flipped digit is not the same digit
    config.memory.size = 100

    config.model.backbone = "resnet10"
    config.model.width = 16
    config.train.batch_size = 32
    config.train.epochs = 12

    recipes.set_rates(config, 0.03)
    return config
