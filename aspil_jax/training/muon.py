"""Muon (Jordan et al., 2024): each kernel steps along its momentum's nearest orthogonal matrix.

`optax.contrib.muon` will not do here. It gives every other array AdamW, where our recipes keep SGD.
It also iterates on the whole kernel, which takes more multiplications than its Gram matrix does.
"""

import jax
import jax.numpy as jnp
import optax

_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # Jordan's: it takes singular values to about 1, fast
_ITERATIONS = 4
_STEP = 0.5  # of the stage's rate, which also serves the arrays that stay with SGD
_DECAY = 0.1  # added after the orthogonalisation, which would undo it


def is_kernel(leaf: jax.Array) -> bool:
    """Returns whether `leaf` is a convolution kernel with more than one output channel.

    A gate has only one, and its normalised step would be as long as a whole filter's.
    """
    return jnp.ndim(leaf) == 4 and leaf.shape[-1] > 1


def orthogonalised(matrix: jax.Array) -> jax.Array:
    """Returns an approximation of the nearest orthogonal matrix, by Newton-Schulz iterations.

    They run on the Gram matrix of the shorter side, which halves their cost.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _POLYNOMIAL
    matrix /= jnp.linalg.norm(matrix) + 1e-7
    identity = jnp.eye(len(matrix))
    with jax.default_matmul_precision("highest"):  # the Gram matrix squares the condition number
        gram, product = matrix @ matrix.T, identity
        for _ in range(_ITERATIONS):
            factor = a * identity + b * gram + c * gram @ gram
            gram = factor @ gram @ factor
            product = factor @ product
        return product @ matrix


def muon_direction() -> optax.GradientTransformation:
    """Replaces each kernel's update by the nearest orthogonal matrix.

    Chain it after the momentum.
    """

    def direction(momentum: jax.Array, kernel: jax.Array) -> jax.Array:
        if not is_kernel(kernel):
            return momentum
        flat = orthogonalised(momentum.reshape(-1, momentum.shape[-1]))
        return _STEP * (flat.reshape(kernel.shape) + _DECAY * kernel)

    return optax.stateless_with_tree_map(direction)
