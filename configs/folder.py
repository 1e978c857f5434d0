"""Your own class folders, from scratch and offline. It is the default of `learn`.

    aspil learn --workdir=birds --data=monday/

It is sized for about 100 photos a class and minutes on a laptop; docs/own-data.md has its figures.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "folder", 2
    config.data.name = "folders"
    config.data.task_sizes = ()  # each `learn` adds a task
    config.data.image_size = 32
    config.data.augment = "autoaugment"  # it alters colours; `photo` keeps them
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.batch_size = 32
    config.train.epochs = 40
    config.train.weight_decay = 5e-3
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25
    for section in config.values():  # every method's
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = 0.03

    # The paper's head needs more steps than a small folder gives. These baselines publish none.
    for method in (config.aspil, config.finetune, config.replay, config.joint, config.adjusted_kd):
        method.head = "cosine"
    config.aspil.margin_weight = 0.1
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
