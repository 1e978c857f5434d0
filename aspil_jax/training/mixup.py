"""MixUp (Zhang et al., 2018) for any loss: each image is blended with another of its batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Tree
from aspil_jax.training import parallel


class Targets(NamedTuple):
    """A batch's labels and, under MixUp, those of the images that were blended in."""

    labels: Tree
    partners: Tree = None  # the labels of the images blended in
    share: jax.Array | float = 1.0  # of each image that is its own

    def map(self, change: Callable[[Tree], Tree]) -> "Targets":
        """Applies `change` to both the labels and the partners' labels."""
        partners = None if self.partners is None else change(self.partners)
        return Targets(change(self.labels), partners, self.share)

    def mean(self, loss: Callable[[Tree], jax.Array]) -> jax.Array:
        """Returns the mean of `loss` on both sets of labels, weighted as the pixels were."""
        if self.partners is None:
            return loss(self.labels)
        return self.share * loss(self.labels) + (1 - self.share) * loss(self.partners)


def mixed(
    key: jax.Array, views: list[jax.Array], labels: jax.Array, alpha: float, distance: int
) -> tuple[list[jax.Array], Targets]:
    """Returns the blended views and their targets. An `alpha` of 0 turns MixUp off.

    A batch is already in random order, so each image's partner is the one `distance` places on.
    """
    if not alpha:
        return views, Targets(labels)

    def partners(local: jax.Array) -> jax.Array:
        moved = jnp.roll(parallel.whole_batch(local), -distance, 0)
        return moved[parallel.batch_positions(len(local))]

    share = jax.random.beta(key, alpha, alpha)
    blends = [share * images + (1 - share) * partners(images) for images in views]
    return blends, Targets(labels, partners(labels), share)
