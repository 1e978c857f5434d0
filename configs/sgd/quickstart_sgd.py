"""The digits of `quickstart.py`, under the paper's optimiser and schedule.

    aspil --config=quickstart_sgd.py

The tests build on it.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "quickstart_sgd", 2
    config.data.name = "digits"
    config.data.task_sizes = (2,) * 5
    config.data.augment = "none"  # a flipped digit is not the same digit
    config.memory.size = 100

    config.model.backbone = "resnet10"
    config.model.width = 16
    config.train.batch_size = 32
    config.train.epochs = 12

    recipes.use_sgd_recipe(config)
    recipes.set_rates(config, 0.03)
    config.aspil.rate = 0.1
    return config
