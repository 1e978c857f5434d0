"""The config under which `learn` starts a model, or goes on with one."""

from collections.abc import Mapping

from ml_collections import ConfigDict

from aspil_jax.config.files import load_bundled
from aspil_jax.config.recipe_changes import REVISION
from aspil_jax.config.revisions import earlier_recipe
from aspil_jax.config.values import differences, resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted

# These describe a whole data set, which `learn` does not have.
_OF_A_DATA_SET = ("name", "task_sizes", "order_seed", "class_order", "validation_per_class")
_STARTS = ("slm_start", "gbf_start")  # a config file cannot change how a saved network started


def starting_config(
    stopped: ConfigDict | None, given: ConfigDict | None, overrides: Mapping[str, object]
) -> ConfigDict:
    """Returns the config of a new model. `stopped` is that of an unfinished first call, if any."""
    _require_no_data_set_fields(overrides)
    default = "folder_encoder.py" if overrides.get("model.encoder") else "folder.py"
    base = load_bundled(default) if given is None else resolve(given)
    config = _overridden(base, overrides)
    if stopped is not None:
        config = _at_stored_revision(config, stopped, overrides)
    config.data.name, config.data.task_sizes = "folders", ()
    return config


def learning_config(
    saved: ConfigDict, given: ConfigDict | None, overrides: Mapping[str, object]
) -> ConfigDict:
    """Returns the config of a saved model's next task. Raises if it would change the network."""
    _require_no_data_set_fields(overrides)
    if given is None:
        config = _overridden(saved, {"data.layout": "auto", **overrides})  # it is of one folder
    else:
        config = _at_stored_revision(_overridden(resolve(given), overrides), saved, overrides)
    for name in (*_OF_A_DATA_SET, "dir"):
        config.data[name] = saved.data[name]
    for name in _STARTS:
        if f"model.{name}" not in overrides:
            config.model[name] = saved.model[name]
    changes = differences(saved, config, "in the workdir", "now")
    if fixed := [line for name, line in changes.items() if _shapes_the_network(name)]:
        raise InputError(
            "A saved model keeps its method and network. Undo these changes, or start a new "
            f"--workdir.{bulleted(fixed)}"
        )
    return config


def _require_no_data_set_fields(overrides: Mapping[str, object]) -> None:
    for name in _OF_A_DATA_SET:
        if f"data.{name}" in overrides:
            raise InputError(f"learn takes its classes and images from --data, not data.{name}.")


def _overridden(base: ConfigDict, overrides: Mapping[str, object]) -> ConfigDict:
    return resolve(with_overrides(base, {name: str(value) for name, value in overrides.items()}))


def _at_stored_revision(
    config: ConfigDict, stored: ConfigDict, overrides: Mapping[str, object]
) -> ConfigDict:
    # The usual advice, to choose another workdir, would lose the old classes.
    remedy = f"add --config.{REVISION}={config.train.recipe_revision}"
    return with_overrides(config, earlier_recipe(stored, config, overrides.keys(), remedy))


def _shapes_the_network(name: str) -> bool:
    return (
        name in ("method", "data.image_size", "data.fit")
        or name in ("ranpac.width", "abd.generator_width", "kept_regions.limit")
        or name.startswith(("model.", "ranpac.adapter"))
        or name.endswith(".head")
    )
