"""The reduced protocol under the paper's optimiser, schedule and augmentation.

    python -m aspil_jax.main --config=configs/cifar100_cpu_sgd.py

It has 25 classes of real CIFAR-100 in 5 tasks, sized for two CPU cores. The sweeps and the
benchmarks use it; `cifar100_cpu.py` is more accurate. docs/results.md has every method's figures.
"""

from ml_collections import ConfigDict

import aspil_jax


def get_config() -> ConfigDict:
    config = aspil_jax.default_config()
    config.train.recipe, config.train.recipe_revision = "cifar100_cpu_sgd", 2
    config.data.name = "cifar100"
    config.data.task_sizes = (5,) * 5
    config.memory.size = 500

    config.model.backbone = "resnet10"
    config.model.width = 32
    config.model.stem = "strided"
    config.train.epochs = 28

    # The paper's rate and weights underfit on a schedule this short.
    config.aspil.rate = 0.3
    config.aspil.isolation_share = 0.25
    config.aspil.head_epochs = 2
    config.aspil.ce_weight = 1.0
    config.aspil.logit_adjustment = True
    config.aspil.kd_in_isolation = True
    config.aspil.old_ratio = 0.8
    config.aspil.ranking = "use"
    config.aspil.revived_gamma, config.aspil.revived_gamma_floor = 1.0, 0.1
    config.model.slm_start, config.model.gbf_start = "responsive", "open"

    # These have no published head, so they share ASPIL's head and rate.
    for baseline in (config.finetune, config.replay, config.joint, config.adjusted_kd):
        baseline.head = "l2"
        baseline.rate = 0.3
    return config
