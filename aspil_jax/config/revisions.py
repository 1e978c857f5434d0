"""Lets a run resume under the revision of its recipe with which it began."""

import warnings
from collections.abc import Collection

from ml_collections import ConfigDict

from aspil_jax.config.recipe_changes import REVISION, changes_between
from aspil_jax.config.values import differences, flatten, with_overrides

_FIRST_RECORDED = 2  # a workdir of an earlier revision may name no recipe, or either of two


def earlier_recipe(
    stored: ConfigDict,
    config: ConfigDict,
    typed: Collection[str] = (),
    remedy: str = "choose another --workdir",
) -> dict[str, str]:
    """Returns the overrides that take `config` back to the revision of the `stored` config.

    A field that the user has `typed`, or has set to a value of their own, is left as it is.
    """
    recipe, current = config.train.recipe, config.train.recipe_revision
    began = _revision_of(stored, config, typed)
    if REVISION in typed or began >= current:
        return {}
    then, now = flatten(stored), flatten(config)
    overrides = {REVISION: str(began)} | {
        name: str(now[name])
        for name in changes_between(recipe, began, current)
        if name in typed or then[name] == now[name]
    }
    if differences(config, with_overrides(config, overrides), "", ""):
        warnings.warn(
            f"This run began with revision {began} of the recipe {recipe}, and keeps it. For "
            f"revision {current}, {remedy}.",
            stacklevel=2,
        )
    return overrides


def _revision_of(stored: ConfigDict, config: ConfigDict, typed: Collection[str]) -> int:
    then, now = stored.train, config.train
    if then.recipe_revision >= _FIRST_RECORDED:
        return then.recipe_revision if then.recipe == now.recipe else now.recipe_revision
    predates_muon = (then.optimiser, then.averaged_share, now.optimiser) == ("sgd", 0, "muon")
    return 0 if predates_muon and "train.optimiser" not in typed else 1
