"""Lets a run go on under the revision of its recipe with which it began."""

import warnings
from collections.abc import Collection

from ml_collections import ConfigDict

from aspil_jax.config.recipe_changes import RECIPE_CHANGES, Changes
from aspil_jax.config.values import affecting_results, flatten

REVISION = "train.recipe_revision"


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
    if REVISION in typed or stored.train.recipe not in ("", recipe):
        return {}
    began = _revision_of(stored, config, typed)
    then, now = flatten(stored), flatten(config)
    kept = {
        name: str(then[name])
        for name, change in _changes_between(recipe, began, current).items()
        if name not in typed and (then[name], now[name]) == change
    }
    if kept.keys() & affecting_results(config).keys():
        warnings.warn(
            f"This run began with revision {began} of the recipe {recipe}, and keeps it. For "
            f"revision {current}, {remedy}.",
            stacklevel=2,
        )
    return kept | {REVISION: str(began)} if kept else {}


def _revision_of(stored: ConfigDict, config: ConfigDict, typed: Collection[str]) -> int:
    """A workdir that records no revision is of revision 1, or of 0 if it predates Muon."""
    predates_muon = (stored.train.optimiser, config.train.optimiser) == ("sgd", "muon")
    revision = stored.train.recipe_revision if stored.train.recipe else int(not predates_muon)
    return max(revision, 1) if "train.optimiser" in typed else revision


def _changes_between(recipe: str, first: int, last: int) -> Changes:
    changes: Changes = {}
    for revision in range(first + 1, last + 1):
        for name, (before, after) in RECIPE_CHANGES.get(recipe, {}).get(revision, {}).items():
            changes[name] = (changes[name][0] if name in changes else before, after)
    return changes
