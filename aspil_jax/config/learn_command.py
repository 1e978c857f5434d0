"""The config under which `learn` starts a model, or goes on with one."""

from collections.abc import Mapping

from ml_collections import ConfigDict

from aspil_jax.config.files import load_bundled
from aspil_jax.config.values import differences, resolve, with_overrides
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted

# These describe a whole data set, which `learn` does not have.
_OF_A_DATA_SET = ("name", "task_sizes", "order_seed", "class_order", "validation_per_class")
# These describe one call's folder or list, so the next call starts afresh.
_OF_ONE_CALL = {"data.layout": "auto", "data.path_column": "", "data.label_column": ""}


def base_config(saved: ConfigDict | None, given: ConfigDict | None) -> ConfigDict | None:
    """Returns the config to which a call's overrides apply, if it has a file or a saved model."""
    if given is None:
        return None if saved is None else _overridden(saved, _OF_ONE_CALL)
    base = resolve(given)
    if saved is not None:  # where the file has only today's default, the model keeps its own
        default = load_bundled("folder_encoder.py")
        if base.data.fit == default.data.fit:
            base.data.fit = saved.data.fit
        if base.model.encoder == default.model.encoder and saved.model.encoder:
            base.model.encoder = saved.model.encoder
    return base


def learning_config(
    saved: ConfigDict | None, base: ConfigDict, overrides: Mapping[str, object]
) -> ConfigDict:
    """Returns the config of a model's next task. Raises if it would change a `saved` network."""
    _require_no_data_set_fields(overrides)
    config = _overridden(base, overrides)
    if saved is None:
        config.data.name, config.data.task_sizes = "folders", ()
        return config
    for name in (*_OF_A_DATA_SET, "dir"):
        config.data[name] = saved.data[name]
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


def _shapes_the_network(name: str) -> bool:
    return (
        name in ("method", "data.image_size", "data.fit")
        or name in ("ranpac.width", "abd.generator_width", "kept_regions.limit")
        or name.startswith(("model.", "ranpac.adapter"))
        or name.endswith(".head")
    )
