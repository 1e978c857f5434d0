"""Your own class folders, from scratch and offline. It is the default of `learn`.

    aspil learn --workdir=birds --data=monday/

It is sized for about 100 photos a class and minutes on a laptop; docs/own-data.md has its figures.
"""

from pathlib import Path

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.load_config(Path(__file__).with_name("folder_sgd.py"))
    config.data.augment = "autoaugment"  # it alters colours; `photo` keeps them
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25

    config.aspil.kd_weight = config.adjusted_kd.kd_weight = 2.0
    config.aspil.split_share = 0.96
    config.aspil.isolation_share = 0.07
    config.aspil.old_ratio = 0.9
    config.aspil.head_epochs = 0
    return config
