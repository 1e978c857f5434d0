"""Refuses a setting that a user changed and that nothing would read."""

from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from aspil_jax.config.fields import (
    SHARED_SECTIONS,
    affects_results,
    affects_some_method,
    may_belong_to_a_plugin,
    needs_encoder,
)
from aspil_jax.config.files import bundled_configs
from aspil_jax.config.values import default_config, flatten
from aspil_jax.errors import InputError
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.models.encoders import USUAL_SIDE

_OF_PIXELS = ("model.backbone", "model.stem", "data.augment")
_OF_A_TRAINED_NETWORK = (
    "model.width",
    "memory.size",
    "memory.per_class",
    "train.epochs",
    "train.optimiser",
)


def require_changes_read(
    bases: Sequence[ConfigDict], config: ConfigDict, typed: Iterable[str], has_one_method: bool
) -> None:
    """Raises if a `typed` field makes `config` differ from all `bases`, and nothing reads it.

    Unless `has_one_method`, a field that other methods read may pass, since scripts give the same
    flags to every method that they run.
    """
    before, now = list(map(flatten, bases)), flatten(config)
    for name in typed:
        if now[name] in [base.get(name) for base in before] or not affects_some_method(name):
            continue
        if reason := _why_an_encoder_ignores(name, config):
            raise InputError(f"{name} would have no effect, because {reason}. Leave it out.")
        if name == "memory.size" and config.memory.per_class:
            raise InputError(
                f"memory.size would have no effect, because memory.per_class is "
                f"{config.memory.per_class}. Add --config.memory.per_class=0, or leave it out."
            )
        # A plugin may read any field.
        is_known = has_one_method and not may_belong_to_a_plugin(config.method)
        if is_known and not affects_results(name, config.method):
            raise InputError(f"{config.method} does not read {name}. Leave it out.")


def require_file_read(file: ConfigDict, config: ConfigDict) -> None:
    """Raises if a config file sets an encoder, and a field that the encoder's model ignores.

    A value that comes from a bundled config passes, as does one that the file's own method reads.
    """
    if file.model.encoder:
        own = [name for name in flatten(file) if _why_an_encoder_ignores(name, file)]
        require_changes_read(
            [default_config(), *bundled_configs()], config, own, has_one_method=False
        )


def is_only_for_training(name: str) -> bool:
    """Returns whether a closed-form head on an encoder has no use for the field `name`."""
    if (section := name.partition(".")[0]) not in SHARED_SECTIONS:
        return not needs_encoder(section)
    of_a_network = (
        section in ("model", "memory") and name != "model.encoder"
    ) or name in _OF_PIXELS
    return of_a_network or _is_of_steps(name) or name in ("data.flip", "data.validation_share")


def _is_of_steps(name: str) -> bool:
    return name.startswith("train.") and name != "train.precision"


def _why_an_encoder_ignores(name: str, config: ConfigDict) -> str | None:
    if not config.model.encoder or (name, config.data.augment) == ("data.augment", "none"):
        return None
    is_small = config.data.image_size < USUAL_SIDE
    if name == "data.image_size" and config.data.name == "folders" and is_small:
        return f"an encoder reads images at its own size, or at one over {USUAL_SIDE}"
    method = declare_method(config)
    has_adapters = isinstance(method, SolvedMethod) and method.adapter_stage
    if name in _OF_PIXELS or (name == "data.flip" and not has_adapters):
        return "an encoder takes the backbone's place, and sees each image once"
    if isinstance(method, SolvedMethod) and (
        name in (*_OF_A_TRAINED_NETWORK, "train.schedule")
        or (_is_of_steps(name) and not has_adapters)
    ):
        return f"{config.method} finds its head in closed form"
    return None
