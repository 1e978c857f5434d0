"""The paper's protocol, ResNet-18 and epochs under our recipe, for any method of a fixed size.

    python -m aspil_jax.main --config=configs/cifar100_muon.py --config.method=wa

It needs a GPU, and has NOT been run. Its settings were chosen on a far smaller network and
schedule, so check them with `data.validation_per_class` before you rely on them.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.data.augment = "autoaugment_cutout"  # the usual pair for long schedules
    return config
