"""Groups of settings for config files: docs/recipes.md."""

from ml_collections import ConfigDict

from aspil_jax.config.fields import all_fields
from aspil_jax.config.files import load_bundled as bundled

__all__ = ["bundled", "set_heads", "set_rates", "use_muon_recipe", "use_sgd_recipe"]

_SGD_RECIPE = {
    "train.optimiser": "sgd",
    "train.schedule": "steps",
    "train.warmup_share": 0.0,
    "train.label_smoothing": 0.0,
    "train.averaged_share": 0.0,
    "aspil.head": "l2",
    "aspil.split_share": 0.5,
    "aspil.isolation_share": 0.25,
    "aspil.head_epochs": 2,
    "aspil.kd_weight": 1.0,
    "aspil.ce_weight": 1.0,
    "aspil.margin_weight": 0.36,
    "aspil.logit_adjustment": True,
    "aspil.kd_in_isolation": True,
    "aspil.old_ratio": 0.8,
    "adjusted_kd.kd_weight": 1.0,
}


def set_rates(config: ConfigDict, rate: float) -> None:
    """Gives every method this learning rate."""
    for section in config.values():
        if isinstance(section, ConfigDict) and "rate" in section:
            section.rate = rate


def set_heads(config: ConfigDict, head: str) -> None:
    """Gives this head to ASPIL, and to each baseline that has no published one."""
    for method in ("aspil", "finetune", "replay", "joint", "adjusted_kd"):
        config[method].head = head


def use_sgd_recipe(config: ConfigDict) -> None:
    """Sets the paper's optimiser and schedule, with ASPIL's head and weights for short runs."""
    config.update_from_flattened_dict(_SGD_RECIPE)


def use_muon_recipe(config: ConfigDict) -> None:
    """Sets the default recipe, as on top of `cifar100.py`. It leaves the rate and decay alone."""
    fields = all_fields()
    config.update_from_flattened_dict({name: fields[name].default for name in _SGD_RECIPE})
    set_heads(config, "linear")
