"""Your own class folders under plain SGD. `folder_pretrained.py` builds on it.

    aspil learn --workdir=birds --data=monday/ --config=folder_sgd.py

It is sized for about 100 photos a class and minutes on a laptop; docs/own-data.md has its figures.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "folder_sgd", 2
    config.data.name = "folders"
    config.data.task_sizes = ()  # each `learn` adds a task
    config.data.image_size = 32
    config.data.augment = "photo"
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.batch_size = 32
    config.train.epochs = 40
    config.train.weight_decay = 5e-3
    for section in config.values():  # every method's
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = 0.03

    config.aspil.head = "cosine"  # the paper's head needs more steps than a small folder gives
    config.aspil.margin_weight = 0.1
    config.aspil.isolation_share = 0.25
    config.aspil.head_epochs = 2
    config.aspil.ce_weight = 1.0
    config.aspil.logit_adjustment = True
    config.aspil.kd_in_isolation = True
    config.aspil.old_ratio = 0.8
    config.aspil.ranking = "use"
    config.aspil.revived_gamma, config.aspil.revived_gamma_floor = 1.0, 0.1
    config.model.slm_start, config.model.gbf_start = "responsive", "open"

    # These have no published head, so they share ASPIL's head.
    for baseline in (config.finetune, config.replay, config.joint, config.adjusted_kd):
        baseline.head = config.aspil.head
    return config
