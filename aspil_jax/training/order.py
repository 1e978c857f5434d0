"""The order in which a stage draws its images, as a function of the seed and the step alone.

The same integer arithmetic runs in JAX, on the device, and in NumPy, for images that stream from
the host. It keeps no permutation, so a dispatch may start anywhere and cross an epoch's end.
"""

from typing import Any

import numpy as np

Uint32Array = Any  # a uint32 array, of JAX or of NumPy

_ROUNDS = 32  # an image stays in place through all of them with a chance of 2**-32


def _hash(words: Uint32Array) -> Uint32Array:
    """Returns a bijective hash of each word, with the constants of MurmurHash3's finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = (words ^ (words >> shift)) * np.uint32(factor)
    return words ^ (words >> 16)


def chosen_images(
    seed: Uint32Array,
    steps: Uint32Array,
    positions: Uint32Array,
    count: Uint32Array,
    batch_size: int,
) -> Uint32Array:
    """Returns [steps, positions] image indices below `count`, for those places in each batch.

    Positions are in the global batch. Each epoch is one swap-or-not shuffle (Hoang, Morris and
    Rogaway, 2012), and its last batch is filled by wrapping around.
    """
    epochs, batches = divmod(steps[:, None], (count + (batch_size - 1)) // batch_size)
    indices = (batches * batch_size + positions) % count
    rounds = np.arange(_ROUNDS, dtype=np.uint32)[:, None, None]
    keys = _hash(_hash(seed ^ _hash(epochs)) + rounds)
    for key, pivot in zip(keys, keys % count, strict=True):
        partners = pivot + count * (indices > pivot) - indices
        swaps = _hash(key ^ indices.clip(partners)) >> 31  # one coin for both of a pair
        indices += swaps * (partners - indices)
    return indices


def alternating_images(
    seed: Uint32Array,
    steps: Uint32Array,
    positions: Uint32Array,
    count: Uint32Array,
    batch_size: int,
    exemplars: Uint32Array,
) -> Uint32Array:
    """Returns indices as `chosen_images` does, for batches that are half exemplars.

    Odd positions draw from the first `exemplars` images, and even positions from the rest.
    """
    pairs, half = positions // 2, batch_size // 2
    new = exemplars + chosen_images(seed, steps, pairs, count - exemplars, half)
    old = chosen_images(~seed, steps, pairs, exemplars, half)
    return new - positions % 2 * (new - old)
