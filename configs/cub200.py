"""The paper's figure 16(c): CUB-200-2011 in 20 tasks of 10 classes at 224x224, from scratch.

    python -m aspil_jax.main --config=configs/cub200.py

It needs a GPU, and has not been run.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100.py")
    config.data.name = "cub200"
    config.data.task_sizes = (10,) * 20
    config.data.image_size = 224
    config.model.stem = "imagenet"
    return config
