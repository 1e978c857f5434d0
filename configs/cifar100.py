"""The paper's protocol: CIFAR-100 in 10 tasks of 10 classes, ResNet-18, 2,000 exemplars.

    python -m aspil_jax.main --config=configs/cifar100.py

It takes 156,500 steps, so it needs a GPU. The paper reports 74.18 average and 60.25 last;
docs/reproduction.md says what has been measured with this code.
"""

from ml_collections import ConfigDict

import aspil_jax
from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    recipes.use_sgd_recipe(config)  # the defaults are the paper's tasks, network and 200 epochs
    config.data.augment = "basic"

    config.aspil.rate = 2.0
    config.aspil.head = "cosine"  # section 2.2; with `l2`, decay wipes out the old classes' logits
    config.aspil.isolation_share = 0.5
    config.aspil.head_epochs = 100
    config.aspil.old_ratio = 0.5
    config.aspil.kd_weight = 1.0  # α
    config.aspil.ce_weight = 0.24  # β
    config.aspil.margin_weight = 0.36  # λ
    config.aspil.logit_adjustment = config.aspil.kd_in_isolation = False

    # The paper leaves these open. docs/method.md gives the reasons.
    config.aspil.momentum = 0.0
    config.aspil.decay_vectors = False
    return config
