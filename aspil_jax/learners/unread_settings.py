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
from aspil_jax.config.values import default_config, flatten, resolve
from aspil_jax.errors import InputError
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.models.encoders import USUAL_SIDE

_OF_ONE_SIZE = ("cifar100", "digits")
_OF_PIXELS = ("model.backbone", "model.stem", "data.augment")
_OF_A_TRAINED_NETWORK = (
    "model.width",
    "memory.size",
    "memory.per_class",
    "train.epochs",
    "train.optimiser",
)


def require_changes_read(
    bases: Sequence[ConfigDict],
    configs: Sequence[ConfigDict],
    typed: Iterable[str],
    has_one_method: bool = False,
) -> None:
    """Raises if a `typed` field differs from all `bases`, and none of the `configs` would read it.

    Unless `has_one_method`, a field that other methods read may pass, since scripts give the same
    flags to every method that they run.
    """
    before, config = list(map(flatten, bases)), configs[0]
    now = flatten(config)
    for name in typed:
        if now[name] in [base.get(name) for base in before] or not affects_some_method(name):
            continue
        if all(reasons := [_why_ignored(name, one) for one in configs]):
            raise InputError(f"{name} would have no effect, because {reasons[0]}. Leave it out.")
        # A plugin may read any field.
        is_known = has_one_method and not may_belong_to_a_plugin(config.method)
        if is_known and not affects_results(name, config.method):
            raise InputError(f"{config.method} does not read {name}. Leave it out.")


def require_file_read(file: ConfigDict, configs: Sequence[ConfigDict]) -> None:
    """Raises if a user's config sets a field that neither it nor any of the `configs` would read.

    A value that comes from a bundled config passes.
    """
    file = resolve(file)
    if ignored := [name for name in flatten(file) if _why_ignored(name, file)]:
        require_changes_read([default_config(), *bundled_configs()], configs, ignored)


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


def _why_ignored(name: str, config: ConfigDict) -> str | None:
    data, model = config.data, config.model
    if name == "memory.size" and config.memory.per_class:
        return f"memory.per_class is {config.memory.per_class}, and takes its place unless it is 0"
    is_enlarged = (model.encoder or model.pretrained) and data.image_size >= USUAL_SIDE
    if name == "data.image_size" and data.name in _OF_ONE_SIZE and not is_enlarged:
        return f"the images of {data.name} have their own size"
    if not model.encoder or (name, data.augment) == ("data.augment", "none"):
        return None
    if name == "data.image_size" and data.name == "folders" and not is_enlarged:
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
