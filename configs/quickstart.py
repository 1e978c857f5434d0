"""The whole method on scikit-learn's 8x8 digits, in 5 tasks of 2 classes. It needs no network.

    python -m aspil_jax.main --config=configs/quickstart.py

Expect an average accuracy above 90, in two to four minutes on a CPU.
"""

from pathlib import Path

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.load_config(Path(__file__).with_name("quickstart_sgd.py"))
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25

    config.aspil.head = "linear"
    config.aspil.rate = 0.03
    config.aspil.kd_weight = config.adjusted_kd.kd_weight = 2.0
    config.aspil.margin_weight = 0.05
    config.aspil.split_share = 0.96
    config.aspil.isolation_share = 0.07
    config.aspil.old_ratio = 0.9
    config.aspil.head_epochs = 0
    return config
