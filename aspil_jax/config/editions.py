"""Lets a run that an earlier release began go on as it was."""

import warnings
from collections.abc import Collection
from typing import Any

from ml_collections import ConfigDict

from aspil_jax.config.fields import FIELDS
from aspil_jax.config.files import load_bundled
from aspil_jax.config.values import affecting_results, differences, flatten

_EARLIER = {
    "cifar100_cpu.py": "cifar100_cpu_sgd.py",
    "folder.py": "folder_sgd.py",
    "quickstart.py": "quickstart_sgd.py",
}
# Each of those configs has changed all of these; fewer are the user's own changes.
_IN_EVERY_REVISION = {
    f"train.{name}"
    for name in ("optimiser", "schedule", "warmup_share", "label_smoothing", "averaged_share")
}
_ADDED_FIELDS = _IN_EVERY_REVISION | {
    *("train.mixup", "data.class_order", "aspil.fusion", "aspil.probe_isolation"),
}


def earlier_recipe(
    stored: ConfigDict,
    config: ConfigDict,
    typed: Collection[str] = (),
    remedy: str = "choose another --workdir",
) -> dict[str, str]:
    """The overrides that undo a bundled config's revision since `stored`, bar `typed` fields."""
    changed = differences(stored, config, "", "").keys()
    if "train.optimiser" in typed or not changed | set(typed) >= _IN_EVERY_REVISION:
        return {}
    then, now = flatten(stored), flatten(config)
    fits = []
    for current, earlier in _EARLIER.items():
        old, new = flatten(load_bundled(earlier)), flatten(load_bundled(current))
        revised = {name for name in changed if (then[name], now[name]) == (old[name], new[name])}
        if revised | set(typed) >= _IN_EVERY_REVISION:
            fits.append((len(revised), old["data.name"] == then["data.name"], current, revised))
    if not fits:
        return {}
    *_, current, revised = max(fits)
    warnings.warn(
        f"This run began with the recipe of {_EARLIER[current]}, and keeps it. For that of "
        f"{current}, {remedy}.",
        stacklevel=2,
    )
    return {name: str(then[name]) for name in revised.difference(typed)}


def lasting_settings(config: ConfigDict) -> dict[str, Any]:
    """The fields that affect results, as the first release lists them if no later one is set."""
    return {
        name: value
        for name, value in affecting_results(config).items()
        if name not in _ADDED_FIELDS or value != FIELDS[name].default
    }
