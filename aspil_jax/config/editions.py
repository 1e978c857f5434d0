"""Lets a run go on after the bundled config with which it began has had its recipe replaced."""

import warnings

from ml_collections import ConfigDict

from aspil_jax.config.files import load_bundled
from aspil_jax.config.values import differences, flatten

_EARLIER = {
    "cifar100_cpu.py": "cifar100_cpu_sgd.py",
    "folder.py": "folder_sgd.py",
    "quickstart.py": "quickstart_sgd.py",
}
_IN_EVERY_REVISION = {"train.optimiser", "train.schedule"}  # one alone is the user's own change


def earlier_recipe(stored: ConfigDict, config: ConfigDict) -> dict[str, str]:
    """The overrides that take `config` back to `stored`, if only such a revision parts them."""
    changed = differences(stored, config, "", "").keys()
    if not changed >= _IN_EVERY_REVISION:
        return {}
    then, now = flatten(stored), flatten(config)
    for current, earlier in _EARLIER.items():
        old, new = flatten(load_bundled(earlier)), flatten(load_bundled(current))
        if all((then[name], now[name]) == (old[name], new[name]) for name in changed):
            warnings.warn(
                f"This run began with the recipe of {earlier}, and keeps it. For that of "
                f"{current}, choose another --workdir.",
                stacklevel=2,
            )
            return {name: str(then[name]) for name in changed}
    return {}
