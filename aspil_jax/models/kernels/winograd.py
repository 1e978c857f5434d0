"""A 3x3 convolution of stride 1 by Winograd's minimal filtering (Lavin and Gray, 2016).

y = A (G kernel * B x), along both axes. That takes a quarter of the direct multiplications, and
every part of it, and of its gradients, is a matrix product, which XLA's CPU backend runs well. In
float32 it differs from the direct sum by about 1e-5 of the output's deviation.

Its central product stays in float32: bfloat16 is 8% faster, but raises the error from 0.24% to
1.4%.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_POINTS = np.array([0, 1, -1, 0.5, -2])  # and infinity; these round less than 0, ±1, ±2
_TILE = 4  # outputs that each group of six products gives
_WHOLE_MAP = 64  # pixels up to which one product transforms both axes

_MANY_CHANNELS = 64


class _Transforms(NamedTuple):
    """The transform matrices for one axis, with the zero padding and the tiling folded in."""

    inputs: np.ndarray  # B: [products, tiles, length]
    taps: np.ndarray  # G: [products, 3]
    outputs: np.ndarray  # Aᵀ: [products, tiles, length]


def _vandermonde(coefficients: int) -> np.ndarray:
    """Returns the matrix that evaluates a polynomial at each point.

    The last row is for infinity, and gives the leading coefficient.
    """
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


@functools.cache
def _transforms(length: int) -> _Transforms:
    if length == 1:
        return _Transforms(np.ones((1, 1, 1)), np.array([[0, 1, 0]]), np.ones((1, 1, 1)))
    if length == 2:  # a 2x2 Toeplitz product takes three multiplications
        inputs, outputs = np.array([[[1, 1], [0, 1], [1, 0]], [[1, 1], [1, 0], [0, 1]]])
        taps = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
        return _Transforms(inputs[:, None], taps, outputs[:, None])
    starts = range(0, length, _TILE)
    windows = np.stack([np.eye(_TILE + 2, length, start - 1) for start in starts], 1)
    tiles = np.stack([np.eye(_TILE, length, start) for start in starts], 1)
    return _Transforms(
        np.tensordot(np.linalg.inv(_vandermonde(_TILE + 2)).T, windows, 1),
        _vandermonde(3),
        np.tensordot(_vandermonde(_TILE), tiles, 1),
    )


def _matrix(values: np.ndarray) -> np.ndarray:
    return np.float32(values).reshape(-1, values.shape[-1])


def _both_axes(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    both = np.einsum("pth,quw->pqtuhw", down, across)
    return _matrix(both.reshape(*both.shape[:4], -1))


def _by_whole_maps(x: jax.Array, filters: jax.Array) -> jax.Array:
    height, width, _, inputs = x.shape
    down, across = _transforms(height), _transforms(width)
    filters = filters.reshape(-1, *filters.shape[2:])
    tiles = _both_axes(down.inputs, across.inputs) @ x.reshape(height * width, -1)
    products = tiles.reshape(len(filters), -1, inputs) @ filters
    return _both_axes(down.outputs, across.outputs).T @ products.reshape(len(tiles), -1)


def _axis_by_axis(x: jax.Array, filters: jax.Array) -> jax.Array:
    height, width, _, inputs = x.shape
    down, across = _transforms(height), _transforms(width)

    def on_each_row(matrix: np.ndarray, rows: jax.Array) -> jax.Array:
        stacked = jnp.broadcast_to(matrix, (len(_matrix(down.inputs)), *matrix.shape))
        return stacked @ rows.reshape(len(stacked), matrix.shape[1], -1)

    tiles = on_each_row(_matrix(across.inputs), _matrix(down.inputs) @ x.reshape(height, -1))
    # Repeating the filters for each row of tiles costs less than transposing the tiles.
    filters = filters.repeat(down.inputs.shape[1], 0).reshape(-1, *filters.shape[2:])
    products = tiles.reshape(len(filters), -1, inputs) @ filters
    rows = on_each_row(_matrix(across.outputs).T, products)
    return _matrix(down.outputs).T @ rows.reshape(len(rows), -1)


def is_faster(height: int, width: int, channels: int) -> bool:
    """Returns whether the products saved outweigh the transforms, which grow with the map."""
    return height * width <= _WHOLE_MAP or channels >= max(_MANY_CHANNELS, height, width)


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves NHWC `x` with a 3x3 HWIO `kernel`. It computes in float32, whatever `x` is."""
    batch, height, width, _ = x.shape
    down, across = _transforms(height).taps, _transforms(width).taps
    filters = _matrix(np.kron(down, across)) @ kernel.reshape(9, -1)
    transformed = _by_whole_maps if height * width <= _WHOLE_MAP else _axis_by_axis
    filters = filters.reshape(len(down), len(across), *kernel.shape[2:])
    y = transformed(x.transpose(1, 2, 0, 3), filters).astype(x.dtype)
    return y.reshape(height, width, batch, kernel.shape[-1]).transpose(2, 0, 1, 3)
