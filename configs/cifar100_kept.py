"""Our most accurate run for a CPU: kept regions on all of CIFAR-100, in one ResNet-18's size.

    python -m aspil_jax.main --config=configs/cifar100_kept.py

It has the paper's 10 tasks and 2,000 exemplars. docs/results.md gives its accuracy and time.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_small.py")
    config.method = "kept_regions"
    config.model.backbone = "resnet9"
    config.model.width = 32
    config.model.stem = "plain"
    config.model.average_flips = True
    config.train.epochs = 60
    return config
