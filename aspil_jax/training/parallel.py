"""Data parallelism over the devices of all processes. Only this module knows of `pmap`.

An array on the devices has a leading axis of local devices. One device takes the same path as
several. Float32 products in a mapped function have their full precision.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from aspil_jax.models.channels import Tree
from aspil_jax.system.runtime import full_precision

AXIS = "devices"

Mapped = Callable[..., Any]


def on_each_device(function: Callable[..., Any], donate_first: bool = False) -> Mapped:
    """Maps `function` over all processes' devices. Every process must then make the same calls."""
    donated = (0,) if donate_first else ()
    return jax.pmap(full_precision(function), axis_name=AXIS, donate_argnums=donated)


def on_local_devices(function: Callable[..., Any]) -> Mapped:
    """Maps `function` over this process's devices, so that one process can call it alone."""
    return jax.pmap(full_precision(function), axis_name=AXIS, devices=jax.local_devices())


def as_one_device(function: Callable[[], Tree]) -> Tree:
    """Calls a function that was written for a mapped one. Its result must not vary by device."""
    return jax.vmap(function, out_axes=None, axis_name=AXIS, axis_size=1)()


def distribute(tree: Tree) -> Tree:
    """Sends row i of each host array to local device i."""
    # Without the axis name, a step's inputs and outputs differ in sharding and it traces twice.
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(AXIS)))


def replicate(tree: Tree) -> Tree:
    """Sends a copy of each host array to every local device."""

    def repeated(leaf: Any) -> np.ndarray:
        view = np.broadcast_to(leaf, (jax.local_device_count(), *np.shape(leaf)))
        # A CPU device may adopt the host's buffer, and a step then overwrites it.
        return view.copy() if jax.default_backend() == "cpu" else view

    return distribute(jax.tree.map(repeated, tree))


def to_host(replicated: Tree) -> Tree:
    """Returns one device's copy, as NumPy arrays that later steps cannot overwrite."""
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0))[0, ...], replicated)


def shard(batch: np.ndarray) -> np.ndarray:
    return batch.reshape(jax.local_device_count(), -1, *batch.shape[1:])


def unshard(batch: jax.Array) -> np.ndarray:
    return np.concatenate(np.asarray(batch))


def local_positions(batch_size: int) -> np.ndarray:
    """Returns the [local devices, local batch] global batch positions of this process's samples."""
    shape = (jax.process_count(), jax.local_device_count(), -1)
    return np.arange(batch_size, dtype=np.uint32).reshape(shape)[jax.process_index()]


def batch_positions(local_size: int) -> jax.Array:
    """Returns this device's positions in the global batch. Call it inside a mapped function."""
    return jax.lax.axis_index(AXIS) * local_size + np.arange(local_size)


def axis_size() -> int:
    """Returns how many devices share the batch. Call it inside a mapped function."""
    return jax.lax.axis_size(AXIS)


def shared_axis() -> str | None:
    """Returns the axis to reduce over, or None for one device, where XLA keeps idle reductions."""
    return AXIS if jax.device_count() > 1 else None


def whole_batch(local: Tree) -> Tree:
    """Returns the samples of all devices, concatenated. Call it inside a mapped function."""
    return jax.lax.all_gather(local, AXIS, tiled=True) if shared_axis() else local


def device_mean(tree: Tree) -> Tree:
    return jax.lax.pmean(tree, AXIS) if shared_axis() else tree
