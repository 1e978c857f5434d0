"""The digits of `quickstart.py`, under the paper's optimiser and schedule.

python -m aspil_jax.main --config=configs/quickstart_sgd.py
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "quickstart_sgd", 2
    config.data.name = "digits"
    config.data.task_sizes = (2,) * 5
    config.data.augment = "none"  # a flipped digit is not the same digit
    config.memory.size = 100

    config.model.backbone = "resnet10"
    config.model.width = 16
    config.train.batch_size = 32
    config.train.epochs = 12

    for section in config.values():  # every method's
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = 0.03
    config.aspil.rate = 0.1
    config.aspil.isolation_share = 0.25
    config.aspil.head_epochs = 2
    config.aspil.ce_weight = 1.0
    config.aspil.logit_adjustment = True
    config.aspil.kd_in_isolation = True
    config.aspil.old_ratio = 0.8
    config.aspil.ranking = "use"
    config.aspil.revived_gamma, config.aspil.revived_gamma_floor = 1.0, 0.1
    config.model.slm_start, config.model.gbf_start = "responsive", "open"
    return config
