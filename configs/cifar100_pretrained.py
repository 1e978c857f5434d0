"""CIFAR-100 in the paper's 10 tasks, on a frozen pretrained encoder.

    python -m aspil_jax.main --config=configs/cifar100_pretrained.py

The first run encodes the 60,000 images, and later ones find their features in the cache. With
`--config.method`, any other method trains a small network on the same features.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.method = "ranpac"
    config.model.encoder = "dinov2-small"
    config.data.image_size = 224  # for another data set, if it is read from image files
    config.data.augment = "none"

    config.model.width = 512
    config.train.epochs = 12
    recipes.use_sgd_recipe(config)
    config.train.schedule = "cosine"
    recipes.set_heads(config, "linear")
    return config
