"""The reduced protocol with our most accurate recipe: 25 classes of real CIFAR-100 in 5 tasks.

    python -m aspil_jax.main --config=configs/cifar100_cpu.py

It is sized for two CPU cores. docs/results.md gives its accuracy and time, and what the recipe
is worth on validation images.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "cifar100_cpu", 2
    config.data.name = "cifar100"
    config.data.task_sizes = (5,) * 5
    config.data.augment = "autoaugment"
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.epochs = 28
    config.train.weight_decay = 2e-3
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25

    config.aspil.head = "linear"
    config.aspil.rate = 0.1  # as every baseline has
    config.aspil.margin_weight = 0.05
    config.aspil.kd_weight = config.adjusted_kd.kd_weight = 2.0
    config.aspil.ce_weight = 1.0
    config.aspil.logit_adjustment = True
    config.aspil.kd_in_isolation = True
    config.aspil.head_epochs = 0
    # Every stage restarts the rate, so one stage of each task gets nearly all of the epochs.
    config.aspil.split_share = 0.96
    config.aspil.isolation_share = 0.07
    config.aspil.old_ratio = 0.9
    config.aspil.ranking = "use"
    config.aspil.revived_gamma, config.aspil.revived_gamma_floor = 1.0, 0.1
    config.model.slm_start, config.model.gbf_start = "responsive", "open"
    return config
