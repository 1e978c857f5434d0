"""Runs a compiled function over any number of images, in padded batches of one shape."""

from collections.abc import Callable

import jax
import numpy as np

from aspil_jax.models.channels import Tree
from aspil_jax.training import parallel


def in_batches(compute: Callable[[np.ndarray], Tree], images: np.ndarray, per_device: int) -> Tree:
    """Returns the joined outputs of `compute`, which sends one batch to the local devices."""
    size, outputs = per_device * jax.local_device_count(), []
    for start in range(0, max(len(images), 1), size):  # no images still give the right shapes
        batch = images[start : start + size]
        outputs.append(compute(np.pad(batch, [(0, size - len(batch)), (0, 0), (0, 0), (0, 0)])))
        if len(outputs) > 1:  # one batch behind: the devices stay busy, and hold only two
            outputs[-2] = jax.tree.map(parallel.unshard, outputs[-2])
    outputs[-1] = jax.tree.map(parallel.unshard, outputs[-1])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(images)], *outputs)
