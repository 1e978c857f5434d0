"""The paper's protocol: CIFAR-100 in 10 tasks of 10 classes, ResNet-18, 2,000 exemplars.

    python -m aspil_jax.main --config=configs/cifar100.py

It takes 156,500 steps, so it needs a GPU. The paper reports 74.18 average and 60.25 last;
docs/results.md says what has been measured with this code.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "cifar100", 2
    config.data.name = "cifar100"
    config.data.task_sizes = (10,) * 10
    config.memory.size = 2000

    config.model.backbone = "resnet18"
    config.model.width = 64
    config.model.stem = "plain"

    config.train.batch_size = 128
    config.train.weight_decay = 5e-4
    config.train.epochs = 200  # two stages of 100 update the backbone in each task

    config.aspil.rate = 2.0
    config.aspil.split_share = 0.5
    config.aspil.isolation_share = 0.5
    config.aspil.head_epochs = 100
    config.aspil.kd_weight = 1.0  # α
    config.aspil.ce_weight = 0.24  # β
    config.aspil.margin_weight = 0.36  # λ
    config.aspil.l1_weight = 1e-4  # δ
    config.aspil.temperature = 2.0
    config.aspil.old_ratio = 0.5

    # docs/method.md gives the reason for each of these. The paper leaves all but the ranking open.
    recipes.activate_parts(config)
    config.aspil.momentum = 0.0
    config.aspil.decay_vectors = False
    return config
