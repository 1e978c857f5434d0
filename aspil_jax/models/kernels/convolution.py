"""Convolution with half-kernel padding, in the form that XLA runs fastest on the backend.

On the CPU, XLA's weight gradient is several times slower than a matrix product of the same size,
and on maps of a few pixels so is its forward pass. So weight gradients here are matrix products.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import lax

from aspil_jax.models.kernels import winograd

_SMALL_MAP = 4  # output side up to which patches beat XLA's convolution
_FEW_CHANNELS = 4  # input channels up to which patches win, as in a stem
_FEW_TAPS = 3  # kernel side up to which patches are copied in one go

_wants_stock = contextvars.ContextVar("wants_stock", default=False)


@contextlib.contextmanager
def stock_kernels() -> Iterator[None]:
    """Traces plain convolutions, as for a program that is exported or counted."""
    token = _wants_stock.set(True)
    try:
        yield
    finally:
        _wants_stock.reset(token)


def has_cpu_kernels() -> bool:
    """Returns whether the program being traced takes the forms that suit a CPU."""
    return jax.default_backend() == "cpu" and not _wants_stock.get()


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves NHWC `x` with a square HWIO `kernel` of odd size."""
    size, _, channels, outputs = kernel.shape
    # A GPU fuses casts and biases into a product, and launches them apart around a convolution.
    is_product = (size, stride) == (1, 1)
    if _wants_stock.get() or (jax.default_backend() != "cpu" and not is_product):
        return stock_convolve(x, kernel, stride)
    suits_winograd = winograd.is_faster(x.shape[1], x.shape[2], (channels + outputs) // 2)
    if (size, stride) == (3, 1) and channels > _FEW_CHANNELS and suits_winograd:
        return winograd.convolve(x, kernel)
    if size == 1 or channels <= _FEW_CHANNELS or max(x.shape[1:3]) <= _SMALL_MAP * stride:
        patches = _patches(x, size, stride)
        rows = _as_rows(patches) @ _as_rows(kernel)
        return rows.reshape(*patches.shape[:3], kernel.shape[-1])
    return _convolve_with_product_gradient(x, kernel, stride)


def stock_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    margin = kernel.shape[0] // 2
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(margin, margin)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def max_pool(rectified: jax.Array) -> jax.Array:
    """Applies 3x3 max pooling with stride 2 to NHWC values, none of which may be negative.

    XLA's own pooling has a slow gradient on the CPU.
    """
    for axis in (1, 2):
        rectified = functools.reduce(jnp.maximum, _shifts(rectified, axis, 3, 2))
    return rectified


def _as_rows(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1])


def _shifts(x: jax.Array, axis: int, size: int, stride: int = 1) -> list[jax.Array]:
    """Returns the shifted copy of `x` that each of `size` kernel taps sees along one axis."""
    padding = [(size // 2,) * 2 if other == axis else (0, 0) for other in range(x.ndim)]
    padded = jnp.pad(x, padding)
    return [lax.slice_in_dim(padded, tap, tap + x.shape[axis], stride, axis) for tap in range(size)]


def _patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """Returns [batch, height, width, size * size * channels], ordered as a flat HWIO kernel."""
    if size > _FEW_TAPS:  # an axis at a time, which XLA must not fuse back into size² small copies
        columns = lax.optimization_barrier(jnp.concatenate(_shifts(x, 2, size, stride), -1))
        return jnp.concatenate(_shifts(columns, 1, size, stride), -1)
    rows = _shifts(x, 1, size, stride)
    return jnp.concatenate([tap for row in rows for tap in _shifts(row, 2, size, stride)], -1)


def _kernel_gradient(x: jax.Array, upstream: jax.Array, size: int, stride: int) -> jax.Array:
    inputs, outputs = x.shape[-1], upstream.shape[-1]
    if stride > 1:
        product = _as_rows(_patches(x, size, stride)).T @ _as_rows(upstream)
        return product.reshape(size, size, inputs, outputs)
    # Row shifts of the input against column shifts of the gradient give every tap in one
    # product, and copy fewer values than patches do.
    rows = jnp.concatenate(_shifts(x, 1, size), -1)
    columns = jnp.concatenate(_shifts(upstream, 2, size)[::-1], -1)
    product = _as_rows(rows).T @ _as_rows(columns)
    return product.reshape(size, inputs, size, outputs).transpose(0, 2, 1, 3)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve_with_product_gradient(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return stock_convolve(x, kernel, stride)


_Pair = tuple[jax.Array, jax.Array]


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, _Pair]:
    return stock_convolve(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: _Pair, upstream: jax.Array) -> _Pair:
    x, kernel = saved
    to_input = jax.linear_transpose(lambda x: stock_convolve(x, kernel, stride), x)
    return to_input(upstream)[0], _kernel_gradient(x, upstream, kernel.shape[0], stride)


_convolve_with_product_gradient.defvjp(_forward, _backward)
