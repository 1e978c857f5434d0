"""The whole method on scikit-learn's 8x8 digits, in 5 tasks of 2 classes. It needs no network.

    python -m aspil_jax.main --config=configs/quickstart.py

Expect an average accuracy above 90, in two to four minutes on a CPU.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "quickstart", 2
    config.data.name = "digits"
    config.data.task_sizes = (2,) * 5
    config.data.augment = "none"  # a flipped digit is not the same digit
    config.memory.size = 100

    config.model.backbone = "resnet10"
    config.model.width = 16
    config.train.batch_size = 32
    config.train.epochs = 12
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25
    for section in config.values():  # every method's
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = 0.03

    config.aspil.head = "linear"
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
