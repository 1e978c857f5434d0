"""The reduced protocol under the paper's optimiser, schedule and augmentation.

    aspil --config=cifar100_cpu_sgd.py

It has 25 classes of real CIFAR-100 in 5 tasks, sized for two CPU cores. The sweeps and the
benchmarks use it; `cifar100_cpu.py` is more accurate. docs/results.md has every method's figures.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_cpu.py")
    config.data.augment = "basic"
    config.train.weight_decay = 5e-4

    recipes.use_sgd_recipe(config)
    recipes.set_heads(config, "l2")
    for method in (config.aspil, config.finetune, config.replay, config.joint, config.adjusted_kd):
        method.rate = 0.3  # that head needs a higher rate
    return config
