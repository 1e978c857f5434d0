"""What each revision of a bundled recipe changed. Workdirs rely on these entries: only add to them.

To change a bundled config's results, raise its `train.recipe_revision` and list the change here.
"""

from typing import Any

REVISION = "train.recipe_revision"

Changes = dict[str, tuple[Any, Any]]  # by field: its value before the revision, and after it

_MUON: Changes = {
    "train.optimiser": ("sgd", "muon"),
    "train.schedule": ("steps", "cosine"),
    "train.warmup_share": (0.0, 0.05),
    "train.label_smoothing": (0.0, 0.1),
    "train.averaged_share": (0.0, 0.25),
    "aspil.split_share": (0.5, 0.96),
    "aspil.isolation_share": (0.25, 0.07),
    "aspil.head_epochs": (2, 0),
    "aspil.kd_weight": (1.0, 2.0),
    "aspil.old_ratio": (0.8, 0.9),
    "adjusted_kd.kd_weight": (1.0, 2.0),
}
_LINEAR_HEAD: Changes = {"aspil.head": ("l2", "linear"), "aspil.margin_weight": (0.36, 0.05)}
_HEADLESS_BASELINES = ("finetune", "replay", "joint", "adjusted_kd")
_ACTING_PARTS: Changes = {
    "model.slm_start": ("saturated", "responsive"),
    "model.gbf_start": ("shut", "open"),
    "aspil.revived_gamma": (0.3, 1.0),
    "aspil.revived_gamma_floor": (0.0, 0.1),
    "aspil.ranking": ("gamma", "use"),
}
_FROM_A_FIXED_GAMMA: Changes = {
    **_ACTING_PARTS,
    "aspil.revived_gamma": (0.5, 1.0),
    "aspil.revived_gamma_relative": (False, True),
}

RECIPE_CHANGES: dict[str, dict[int, Changes]] = {
    "cifar100": {
        2: {**_ACTING_PARTS, "aspil.momentum": (-1.0, 0.0), "aspil.decay_vectors": (True, False)}
    },
    "cifar100_cpu": {
        1: {
            **_MUON,
            **_LINEAR_HEAD,
            "data.augment": ("basic", "autoaugment"),
            "train.weight_decay": (5e-4, 2e-3),
            **{f"{method}.rate": (0.3, 0.1) for method in ("aspil", *_HEADLESS_BASELINES)},
            **{f"{method}.head": ("l2", "linear") for method in _HEADLESS_BASELINES},
        },
        2: _FROM_A_FIXED_GAMMA,
        3: {f"{method}.later_decay": (-1.0, 2e-4) for method in ("wa", "bic", "split_and_bridge")},
    },
    "cifar100_cpu_sgd": {2: _FROM_A_FIXED_GAMMA},
    "folder": {1: {**_MUON, "data.augment": ("photo", "autoaugment")}, 2: _FROM_A_FIXED_GAMMA},
    "folder_sgd": {2: _FROM_A_FIXED_GAMMA},
    "quickstart": {1: {**_MUON, **_LINEAR_HEAD, "aspil.rate": (0.1, 0.03)}, 2: _ACTING_PARTS},
    "quickstart_sgd": {2: _ACTING_PARTS},
}


def changes_between(recipe: str, first: int, last: int) -> Changes:
    """Returns each field that differs between two revisions, with its value in both."""
    changes: Changes = {}
    for revision in range(first + 1, last + 1):
        for name, (before, after) in RECIPE_CHANGES.get(recipe, {}).get(revision, {}).items():
            changes[name] = (changes[name][0] if name in changes else before, after)
    return changes
