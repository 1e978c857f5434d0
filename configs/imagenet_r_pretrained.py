"""LAMDA-PILOT's ImageNet-R in 10 tasks of 20, on a frozen ViT-B/16.

    python -m aspil_jax.main --config=configs/imagenet_r_pretrained.py --config.data.dir=DIR

It needs 4.5 GB of disk, and has NOT been run on the real images.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_pretrained.py")
    config.data.name = "imagenet_r"
    config.data.task_sizes = (20,) * 10
    config.model.encoder = "vit-b16-21k"
    config.memory.per_class = 20  # for a method that trains on the features
    return config
