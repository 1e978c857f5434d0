"""Classifier heads of a fixed capacity, and a projection head for contrastive losses."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspil_jax.models.channels import Declaration

PROJECTION = "projection"  # the head that gives an embedding, and no class logits

_FIRST_SCALE = 10.0
_PROJECTED_FEATURES = 128


class HeadKind(NamedTuple):
    unit_features: bool
    unit_weights: bool
    biased: bool = True  # unit weights never have a bias
    signed_features: bool = False  # the backbone drops its last ReLU
    by_region: bool = False  # it reads each branch at unit length, and sums each class's features
    module: Callable[..., nn.Module] | None = None  # a plugin's, built from the capacity


HEADS = {
    "l2": HeadKind(unit_features=True, unit_weights=False),
    "cosine": HeadKind(unit_features=True, unit_weights=True),
    "linear": HeadKind(unit_features=False, unit_weights=False),
    "bias_free": HeadKind(unit_features=False, unit_weights=False, biased=False),
    "signed_cosine": HeadKind(unit_features=True, unit_weights=True, signed_features=True),
    "regions": HeadKind(unit_features=False, unit_weights=False, by_region=True),
}


def l2_normalise(x: jax.Array, axis: int = -1) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-12)


class DenseHead(nn.Module):
    """One dense layer from [batch, features] to [batch, capacity] logits."""

    capacity: int
    kind: HeadKind

    @nn.compact
    def __call__(self, features: jax.Array, space: str | None) -> jax.Array:
        shape = (features.shape[-1], self.capacity)
        # Unit weights count the free channels' rows in their norm, so those rows fade as well.
        start = Declaration(
            shape,
            reads=space,
            fades=self.kind.unit_weights,
            by_class=True,
            deviation=(3 * shape[0]) ** -0.5,
        )
        kernel = self.param("kernel", start)
        if self.kind.by_region:
            self.variable("batch_stats", "sums", Declaration(shape, reads=space, by_class=True))
            self.variable("batch_stats", "counts", Declaration(shape[1:], by_class=True))
        if self.kind.unit_features:
            features = l2_normalise(features)
        if self.kind.unit_weights:
            scale = self.param("scale", Declaration((), mean=_FIRST_SCALE))
            return scale * (features @ l2_normalise(kernel, axis=0))
        if not self.kind.biased:
            return features @ kernel
        return features @ kernel + self.param("bias", Declaration(shape[1:], by_class=True))


class ProjectionHead(nn.Module):
    """Two dense layers that give an embedding in place of logits (Khosla et al., 2020)."""

    @nn.compact
    def __call__(self, features: jax.Array, space: str | None) -> jax.Array:
        width = features.shape[-1]

        def dense(x: jax.Array, outputs: int, reads: str | None, prefix: str) -> jax.Array:
            start = Declaration((width, outputs), reads=reads, deviation=(3 * width) ** -0.5)
            kernel = self.param(f"{prefix}kernel", start)
            return x @ kernel + self.param(f"{prefix}bias", Declaration((outputs,)))

        return dense(nn.relu(dense(features, width, space, "")), _PROJECTED_FEATURES, None, "last_")
