"""Groups of settings for config files: docs/recipes.md.

Users' configs call these functions, so the values that each one sets never change. A better recipe
gets a new function.
"""

from ml_collections import ConfigDict

import aspil_jax.methods  # noqa: F401  (it adds the methods' fields to the config)
from aspil_jax.config.files import load_bundled as bundled

__all__ = [
    "activate_parts",
    "bundled",
    "set_heads",
    "set_rates",
    "use_muon_recipe",
    "use_sgd_recipe",
]


def set_rates(config: ConfigDict, rate: float) -> None:
    """Gives every method this learning rate."""
    for section in config.values():
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = rate


def set_heads(config: ConfigDict, head: str) -> None:
    """Gives this head to ASPIL, and to each baseline that has no published one."""
    for method in ("aspil", "finetune", "replay", "joint", "adjusted_kd"):
        config[method].head = head


def activate_parts(config: ConfigDict) -> None:
    """Chooses the settings under which isolation, SLM and GBF have an effect: docs/method.md."""
    config.aspil.ranking = "use"
    config.aspil.revived_gamma, config.aspil.revived_gamma_floor = 1.0, 0.1
    config.model.slm_start, config.model.gbf_start = "responsive", "open"


def use_sgd_recipe(config: ConfigDict) -> None:
    """Fits ASPIL to a few dozen epochs a task, in which the paper's loss weights underfit."""
    activate_parts(config)
    config.aspil.ce_weight = 1.0
    config.aspil.logit_adjustment = True
    config.aspil.kd_in_isolation = True
    config.aspil.isolation_share = 0.25
    config.aspil.head_epochs = 2
    config.aspil.old_ratio = 0.8


def use_muon_recipe(config: ConfigDict) -> None:
    """Sets our most accurate recipe. The rate, decay and augmentation are left to the config."""
    use_sgd_recipe(config)
    config.train.optimiser = "muon"
    config.train.schedule = "cosine"
    config.train.warmup_share = 0.05
    config.train.label_smoothing = 0.1
    config.train.averaged_share = 0.25

    set_heads(config, "linear")
    config.aspil.margin_weight = 0.05
    config.aspil.kd_weight = config.adjusted_kd.kd_weight = 2.0
    config.aspil.old_ratio = 0.9
    # Every stage restarts the rate, so one stage of each task gets nearly all of the epochs.
    config.aspil.split_share = 0.96
    config.aspil.isolation_share = 0.07
    config.aspil.head_epochs = 0
