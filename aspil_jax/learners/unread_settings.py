"""Refuses a setting that a user changed and that nothing would read."""

from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from aspil_jax.config.fields import affects_results, affects_some_method, may_belong_to_a_plugin
from aspil_jax.config.values import flatten
from aspil_jax.errors import InputError
from aspil_jax.methods import declare_method
from aspil_jax.models.encoders import USUAL_SIDE

_OF_PIXELS = ("model.backbone", "model.stem", "data.augment")
_OF_A_TRAINED_NETWORK = ("model.width", "memory.size", "train.epochs", "train.optimiser")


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
        # A plugin may read any field.
        is_known = has_one_method and not may_belong_to_a_plugin(config.method)
        if is_known and not affects_results(name, config.method):
            raise InputError(f"{config.method} does not read {name}. Leave it out.")


def _why_an_encoder_ignores(name: str, config: ConfigDict) -> str | None:
    if not config.model.encoder or (name, config.data.augment) == ("data.augment", "none"):
        return None
    is_small = config.data.image_size < USUAL_SIDE
    if name == "data.image_size" and config.data.name == "folders" and is_small:
        return f"an encoder reads images at its own size, or at one over {USUAL_SIDE}"
    method = declare_method(config)
    if name in _OF_PIXELS or (name == "data.flip" and not method.adapter_stage):
        return "an encoder takes the backbone's place, and sees each image once"
    is_of_steps = name.startswith("train.") and name != "train.precision"
    if method.solve and (
        name in (*_OF_A_TRAINED_NETWORK, "train.schedule")
        or (is_of_steps and not method.adapter_stage)
    ):
        return f"{config.method} finds its head in closed form"
    return None
