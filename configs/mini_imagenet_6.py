"""The paper's Table 2: miniImageNet in 6 tasks, which end at 5, 20, 40, 60, 80 and 100 classes.

    python -m aspil_jax.main --config=configs/mini_imagenet_6.py --config.data.dir=DIR

It needs a GPU. The paper reports 80.72 average and 70.14 last.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("mini_imagenet.py")
    config.data.task_sizes = (5, 15, 20, 20, 20, 20)
    return config
