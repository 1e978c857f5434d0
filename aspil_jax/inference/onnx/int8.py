"""Rounds weights to 8 bits for storage. The arithmetic stays in float32."""

from collections.abc import Callable

import numpy as np

_LARGEST = 127
_ROUNDS = 2


def quantised(weights: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns int8 values, and float32 scales whose product with them is close to `weights`.

    The inputs and the outputs each have their own scales. With one for each output alone, a few
    inputs of large weights would leave little precision for the rest.
    """
    axes = np.argsort(weights.shape, stable=True)[-2:]
    values, scales = weights, {axis: np.float32(1) for axis in axes}
    for axis in np.tile(axes, _ROUNDS):
        scale = _along(axis, np.square(values), np.mean) ** 0.5
        values, scales[axis] = values / scale, scales[axis] * scale
    for axis in axes[::-1]:
        scale = _along(axis, np.abs(values), np.max)
        values, scales[axis] = values / scale, scales[axis] * scale
    scales[axes[0]] /= _LARGEST
    return np.round(_LARGEST * values).astype(np.int8), list(map(np.asarray, scales.values()))


def _along(axis: int, sizes: np.ndarray, summary: Callable[..., np.ndarray]) -> np.ndarray:
    """Returns a summary for each place on `axis`, or 1 where it would be 0."""
    others = tuple(other for other in range(sizes.ndim) if other != axis)
    found = summary(sizes, others, keepdims=True)
    return np.where(found > 0, found, np.float32(1))
