"""PyCIL's ImageNet-100 in 10 tasks of 10 at 224x224: ResNet-18 from scratch, 2,000 exemplars.

    python -m aspil_jax.main --config=configs/imagenet100.py --config.data.dir=DIR

It needs a GPU and 20 GB of disk, and has NOT been run on the real images. For a frozen encoder,
give `cifar100_pretrained.py` the flag `--config.data.name=imagenet100`.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.data.name = "imagenet100"
    config.data.image_size = 224
    config.data.augment = "photo"
    config.model.stem = "imagenet"
    return config
