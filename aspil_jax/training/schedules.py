"""The schedules within a stage. Each is a function of the step, so it fits a stage of any length.

Points in a stage are whole percentages, which keeps their arithmetic exact.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Tree

Steps = TypeVar("Steps", int, jax.Array)

_RATE_DROPS_AT = (48, 62, 80)
_RATE_DROP = 0.2
_RANK_AT = 30
_FADED_AT = 48
_LARGEST_FUSION_WEIGHT = 0.5


class Fusion(NamedTuple):
    """A schedule for the weight of GBF's auxiliary branch."""

    shape: Callable[[jax.Array], jax.Array]  # from the elapsed share of the branch's steps
    ends_at: int  # the percentage of the stage at which the weight reaches zero


FUSIONS = {  # appendix A
    "linear": Fusion(lambda gone: 1 - gone, 80),
    "sine": Fusion(lambda gone: jnp.sin(jnp.pi * gone), 100),
    "cosine": Fusion(lambda gone: jnp.cos(jnp.pi / 2 * gone), 100),
    "quadratic": Fusion(lambda gone: 1 - gone**2, 100),
}


def first_step_from(percent: int, steps: Steps) -> Steps:
    return (percent * steps + 99) // 100


def rate_factor(step: jax.Array, steps: jax.Array) -> jax.Array:
    drops = jnp.stack([step >= first_step_from(percent, steps) for percent in _RATE_DROPS_AT])
    return _RATE_DROP ** drops.sum()


def cosine_factor(step: jax.Array, steps: jax.Array) -> jax.Array:
    return (1 + jnp.cos(jnp.pi * step / steps)) / 2


RATES = {"steps": rate_factor, "cosine": cosine_factor}


def warmup_factor(step: jax.Array, steps: jax.Array, share: float) -> jax.Array:
    """Returns a factor on the rate, which rises linearly to 1 over the first `share` of steps."""
    return jnp.minimum((step + 1) / jnp.maximum(share * steps, 1), 1)


def averaged_steps(step: jax.Array, steps: jax.Array, share: float) -> jax.Array:
    """Returns how many steps the weight average covers, this one included.

    That is 1 until the last `share` of the stage begins.
    """
    return jnp.maximum(step + 1 - steps + jnp.round(share * steps), 1)


def running_mean(means: Tree, latest: Tree, count: jax.Array) -> Tree:
    """Updates a mean of `count` values, in a form that keeps a frozen or faded value exact."""
    return jax.tree.map(lambda mean, new: new + (mean - new) * (1 - 1 / count), means, latest)


def recent_steps(step: jax.Array) -> jax.Array:
    """Returns the length of a moving average over about the last quarter of the steps so far."""
    return 1 + step / 4


def ranking_step(steps: Steps, fade: bool) -> Steps:
    """Returns the step before which the channels are ranked into old and free."""
    return _RANK_AT * steps // 100 if fade else steps - 1


def fade_steps_left(step: jax.Array, steps: jax.Array) -> jax.Array:
    """Returns the steps, this one included, until the free channels are zero; 1 from then on."""
    return jnp.maximum(_FADED_AT * steps // 100 - step, 1)


def fusion_weight(step: jax.Array, steps: jax.Array, fusion: str = "linear") -> jax.Array:
    """Returns the fusion weight. "linear" is the paper's a = max(0, 0.5 * (1 - e / 0.8E))."""
    shape, ends_at = FUSIONS[fusion]
    return _LARGEST_FUSION_WEIGHT * jnp.maximum(shape(100 * step / (ends_at * steps)), 0.0)
