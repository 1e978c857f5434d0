"""The checked config of one call of `learn`, or of the estimator."""

import os
from collections.abc import Mapping

from ml_collections import ConfigDict

from aspil_jax.config.fields import needs_encoder
from aspil_jax.config.files import load_bundled
from aspil_jax.config.learn_command import base_config, learning_config
from aspil_jax.config.values import resolve
from aspil_jax.errors import InputError
from aspil_jax.learners.unread_settings import (
    is_only_for_training,
    require_changes_read,
    require_file_read,
)
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import Method

NO_ENCODER = "none"


def with_encoder(overrides: Mapping[str, object] | None, encoder: object) -> dict[str, object]:
    """Returns a caller's overrides, checked, with `model.encoder` if they gave one."""
    given = {} if overrides is None else overrides
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError('overrides must map field names to values, as in {"train.epochs": 20}.')
    if not isinstance(encoder, str | os.PathLike | None):
        raise InputError(f"encoder must be a name or a path, not {type(encoder).__name__}.")
    return {**given, **({} if encoder is None else {"model.encoder": encoder})}


def config_of(
    stored: ConfigDict | None, given: ConfigDict | None, overrides: Mapping[str, object]
) -> ConfigDict:
    """Returns the checked config of a call. `stored` is that of the model, if there is one."""
    if overrides.get("model.encoder") == NO_ENCODER:
        overrides = {**overrides, "model.encoder": ""}
    base = base_config(stored, given) or _for_a_new_model(overrides)
    config = learning_config(stored, base, overrides)
    require_changes_read([base, stored or base], [config], overrides, has_one_method=True)
    if given is not None and stored is None:
        require_file_read(base, [config])
    if isinstance(method := declare_method(config), Method) and method.keeps_all_data:
        raise InputError(f"{config.method} needs all earlier images, which learn does not keep.")
    return config


def _for_a_new_model(overrides: Mapping[str, object]) -> ConfigDict:
    """Returns the encoder's config, unless the call asks for a method or a network that trains."""
    trains = not needs_encoder(str(overrides.get("method", "ranpac")))
    trains |= "ranpac.adapter" not in overrides and any(map(is_only_for_training, overrides))
    if not overrides.get("model.encoder", not trains):
        return resolve(load_bundled("folder.py"))
    return resolve(load_bundled("folder_encoder.py"))
