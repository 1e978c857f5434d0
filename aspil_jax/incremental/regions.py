"""Old and free regions (section 3.1), worked out from declared channel spaces alone.

`declarations` is a tree of `Declaration` in the shape of the variables that it describes.
"""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.models.channels import Declaration, Tree

Regions = dict[str, jax.Array]  # by channel space: True for an old channel, False for a free one
ChannelScores = dict[str, jax.Array]  # by channel space; the highest make the old region

_DEAD_GAMMA = 0.01
_LEAST_REVIVED_GAMMA = 0.1  # under it, a short stage could not train the channel


def growing_old_ratio(task: int, first: float, last: float, tasks: int) -> float:
    """Returns the old region's share after `task`, which grows from `first` to `last`.

    It reaches `last` at task number `tasks` (equation 16).
    """
    progress = min((task - 1) / max(tasks - 1, 1), 1.0)
    return last - (last - first) * math.cos(math.pi / 2 * progress)


def gammas_by_space(params: Tree, declarations: Tree) -> dict[str, list[jax.Array]]:
    """Returns, by channel space, the BatchNorm scales that count in the ranking."""
    by_space: dict[str, list[jax.Array]] = {}
    for gamma, declared in zip(jax.tree.leaves(params), jax.tree.leaves(declarations), strict=True):
        if declared.is_ranked_gamma:
            by_space.setdefault(declared.writes, []).append(gamma)
    return by_space


def all_old(params: Tree, declarations: Tree) -> Tree:
    """Returns the regions of a network that has not been split, in which every channel is old."""
    spaces = gammas_by_space(params, declarations)
    return {space: np.ones(gammas[0].shape, bool) for space, gammas in spaces.items()}


def fading_costs(params: Tree, gradients: Tree, declarations: Tree) -> ChannelScores:
    """Returns the squared first-order change of the loss if each channel alone were faded.

    This is the Taylor criterion of Molchanov et al. (2019). Unlike |γ|, it does not change when a
    channel is scaled up and the weights that read it are scaled down.
    """
    changes: ChannelScores = {}
    for value, gradient, declared in zip(
        *map(jax.tree.leaves, (params, gradients, declarations)), strict=True
    ):
        if declared.fades and declared.writes:
            change = (value * gradient).reshape(-1, value.shape[-1]).sum(0)
            changes[declared.writes] = changes.get(declared.writes, 0.0) + change
    return {space: jnp.square(change) for space, change in changes.items()}


def channels_with_large_gamma(params: Tree, declarations: Tree) -> dict[str, np.ndarray]:
    """Returns False, by space, for each channel whose every γ is too small to pass a signal on."""
    spaces = gammas_by_space(params, declarations)
    return {space: np.abs(gammas).max(0) > _DEAD_GAMMA for space, gammas in spaces.items()}


def _places(scores: jax.Array) -> jax.Array:
    """Returns each score's rank, with 0 for the highest. Ties go to the earlier channel."""
    return jnp.argsort(jnp.argsort(-scores))


def rank(
    params: Tree,
    declarations: Tree,
    old_ratio: jax.Array | float,
    costs: ChannelScores | None = None,
) -> Regions:
    """Returns regions whose old channels are the top `old_ratio`, by `costs` or by largest |γ|.

    Channels of all spaces are ranked together, by `costs` if they are given. Each space keeps a
    sixteenth of its channels, and at least two, in each region.
    """
    priorities, reserved = {}, 0
    for space, gammas in gammas_by_space(params, declarations).items():
        scores = costs[space] if costs else jnp.abs(jnp.stack(gammas)).max(0)
        few = max(2, scores.size // 16)
        places = _places(scores)
        surely_old, surely_free = places < few, places >= scores.size - few
        priorities[space] = jnp.where(surely_old, jnp.inf, jnp.where(surely_free, -jnp.inf, scores))
        reserved += few
    joined = jnp.concatenate(list(priorities.values()))
    count = jnp.clip(jnp.round(old_ratio * joined.size), reserved, joined.size - reserved)
    bounds = np.cumsum([scores.size for scores in priorities.values()])[:-1]
    return dict(zip(priorities, jnp.split(_places(joined) < count, bounds), strict=True))


def _writes_free(declared: Declaration, regions: Regions) -> jax.Array | np.bool_:
    return ~regions[declared.writes] if declared.writes else np.False_


def free_masks(declarations: Tree, regions: Regions) -> Tree:
    """Returns a broadcastable mask for each variable: True where it writes a free channel."""
    return jax.tree.map(lambda declared: _writes_free(declared, regions), declarations)


def fading_masks(declarations: Tree, regions: Regions) -> Tree:
    """Returns masks of the entries that must reach zero if `cut` is to change no output."""

    def fading(declared: Declaration) -> jax.Array | np.bool_:
        if not declared.fades:
            return np.False_
        if declared.reads and not declared.writes:
            return ~regions[declared.reads][:, None]
        return _writes_free(declared, regions)

    return jax.tree.map(fading, declarations)


def cut(variables: Tree, declarations: Tree, regions: Regions) -> Tree:
    """Zeroes each weight through which the old region or the head reads a free channel."""

    def cut_one(value: np.ndarray, declared: Declaration) -> np.ndarray:
        if declared.reads is None:
            return value
        crossing = ~regions[declared.reads][:, None] & ~_writes_free(declared, regions)
        return np.where(crossing, np.float32(0), value)

    return jax.tree.map(cut_one, variables, declarations)


def revive(variables: Tree, fresh: Tree, declarations: Tree, regions: Regions) -> Tree:
    """Gives the free channels `fresh` filters and statistics, and the live old ones' median |γ|."""

    def revive_one(value: np.ndarray, new: np.ndarray, declared: Declaration) -> np.ndarray:
        free = _writes_free(declared, regions)
        if declared.is_gamma:
            old = np.abs(value[~free])
            live = old[old >= _LEAST_REVIVED_GAMMA]
            new = np.full_like(value, np.median(live) if live.size else _LEAST_REVIVED_GAMMA)
        return np.where(free, new, value)

    return jax.tree.map(revive_one, variables, fresh, declarations)


def live_channels(variables: Tree, declarations: Tree) -> dict[str, np.ndarray]:
    """Returns False, by space, for each channel that has faded and so affects no output."""
    live: dict[str, np.ndarray] = {}
    for value, declared in zip(
        jax.tree.leaves(variables), jax.tree.leaves(declarations), strict=True
    ):
        if declared.fades:
            space, axis = (declared.writes, -1) if declared.writes else (declared.reads, -2)
            in_use = np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1).any(1)
            live[space] = live.get(space, False) | in_use
    return live


def compact(variables: Tree, declarations: Tree, kept: Mapping[str, np.ndarray]) -> Tree:
    """Returns the variables of a narrower network, with only the `kept` channels of each space."""

    def narrow(value: np.ndarray, declared: Declaration) -> np.ndarray:
        for axis, space in ((-1, declared.writes), (-2, declared.reads)):
            if space:
                value = value.compress(kept[space], axis)
        return value

    return jax.tree.map(narrow, variables, declarations)
