"""Your own class folders, from scratch and offline. It is the default with `--encoder=none`.

    aspil learn --workdir=birds --data=monday/ --encoder=none

It is sized for about 100 photos a class and minutes on a laptop; docs/own-data.md has its figures.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.data.name = "folders"
    config.data.task_sizes = ()  # each `learn` adds a task
    # Nothing may hide what the classes differ by: a margin, left and right, or a colour.
    config.data.fit, config.data.flip, config.data.augment = "stretch", False, "photo"
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.batch_size = 32
    config.train.epochs = 40
    config.train.weight_decay = 5e-3

    recipes.set_rates(config, 0.03)
    recipes.set_heads(config, "cosine")  # the `l2` head needs more steps than a folder gives
    config.aspil.margin_weight = 0.1
    return config
