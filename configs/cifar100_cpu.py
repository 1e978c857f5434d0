"""The reduced protocol with our most accurate recipe: 25 classes of real CIFAR-100 in 5 tasks.

    python -m aspil_jax.main --config=configs/cifar100_cpu.py

It is sized for two CPU cores. docs/results.md gives its accuracy and time, and what each setting
was worth on validation images.
"""

from pathlib import Path

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.load_config(Path(__file__).with_name("cifar100_cpu_sgd.py"))
    config.data.augment = "autoaugment"
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.weight_decay = 2e-3
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25
    for method in (config.aspil, config.finetune, config.replay, config.joint, config.adjusted_kd):
        method.head = "linear"
        method.rate = 0.1
    config.aspil.kd_weight = config.adjusted_kd.kd_weight = 2.0

    # Every stage restarts the rate, so one stage of each task gets nearly all of the epochs.
    config.aspil.split_share = 0.96
    config.aspil.isolation_share = 0.07
    config.aspil.old_ratio = 0.9
    # Logit adjustment has already evened out old and new classes.
    config.aspil.margin_weight = 0.05
    config.aspil.head_epochs = 0
    return config
