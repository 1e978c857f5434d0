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
_STARTS = ("slm_start", "gbf_start")  # a saved network has started, whatever a config file says


def learning_config(
    stored: ConfigDict | None,
    given: ConfigDict | None,
    overrides: Mapping[str, object],
    has_model: bool = True,
) -> ConfigDict:
    """Returns the config of this call. Without `has_model`, `stored` is a stopped first call's."""
    for name in _OF_A_DATA_SET:
        if f"data.{name}" in overrides:
            raise InputError(f"learn takes its classes and images from --data, not data.{name}.")
    saved = stored if has_model else None
    base = resolve(given) if given is not None else saved or load_bundled("folder.py")
    config = resolve(with_overrides(base, {name: str(value) for name, value in overrides.items()}))
    if stored is not None and base is not saved:
        # Another workdir would lose the old classes.
        remedy = f"add --config.{REVISION}={config.train.recipe_revision}"
        config = with_overrides(config, earlier_recipe(stored, config, overrides.keys(), remedy))
    if saved is None:
        config.data.name, config.data.task_sizes = "folders", ()
        return config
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


def _shapes_the_network(name: str) -> bool:
    return (
        name in ("method", "data.image_size") or name.startswith("model.") or name.endswith(".head")
    )
