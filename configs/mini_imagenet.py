"""The paper's miniImageNet protocol: 10 tasks of 10 classes at 84x84, with CIFAR-100's recipe.

    python -m aspil_jax.main --config=configs/mini_imagenet.py --config.data.dir=DIR

It needs a GPU. The paper reports 76.22 average and 62.48 last. docs/data.md gives the layouts.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100.py")
    config.data.name = "mini_imagenet"
    config.data.image_size = 84
    config.model.stem = "pooled"
    return config
