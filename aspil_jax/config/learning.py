"""The config under which `learn` starts a model, or goes on with one."""

from collections.abc import Mapping

from ml_collections import ConfigDict

from aspil_jax.config.editions import earlier_recipe
from aspil_jax.config.files import load_bundled
from aspil_jax.config.values import differences, resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.terminal import listed

# These describe a whole data set, which `learn` does not have.
_OF_A_DATA_SET = ("name", "task_sizes", "order_seed", "class_order", "validation_per_class")


def learning_config(
    stored: ConfigDict | None, given: ConfigDict | None, overrides: Mapping[str, object]
) -> ConfigDict:
    for name in _OF_A_DATA_SET:
        if f"data.{name}" in overrides:
            raise InputError(f"learn takes its classes and images from --data, not data.{name}.")
    base = resolve(given) if given is not None else stored or load_bundled("folder.py")
    config = resolve(with_overrides(base, {name: str(value) for name, value in overrides.items()}))
    if stored is None:
        config.data.name, config.data.task_sizes = "folders", ()
        return config
    for name in (*_OF_A_DATA_SET, "dir"):
        config.data[name] = stored.data[name]
    if given is not None:
        remedy = "add --config.train.optimiser=muon"  # another workdir would lose the old classes
        config = with_overrides(config, earlier_recipe(stored, config, overrides.keys(), remedy))
    changes = differences(stored, config, "in the workdir", "now")
    if fixed := [line for name, line in changes.items() if _shapes_the_network(name)]:
        raise InputError(
            "A saved model keeps its method and network. Undo these changes, or start a new "
            f"--workdir.{listed(fixed)}"
        )
    return config


def _shapes_the_network(name: str) -> bool:
    return (
        name in ("method", "data.image_size") or name.startswith("model.") or name.endswith(".head")
    )
