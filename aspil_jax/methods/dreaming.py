"""ABD's generator, and the losses by which it inverts the old network (Smith et al., 2021)."""

import dataclasses
import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy

from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import Conv, Mode
from aspil_jax.training import losses
from aspil_jax.training.companion import Batch, Feed
from aspil_jax.training.terms import Forward, Term

_NOISE = 1000
_LARGEST_START = 8  # the side of the first map
_HIDDEN_EPSILON = 0.8
_CONTENT_TEMPERATURE = 1000.0
_EPSILON = 1e-5
_BLUR = np.exp(-(np.arange(-2, 3) ** 2) / 4)


class Generator(nn.Module):
    """Dreams one image for each of the batch's, and feeds them after those or in their place."""

    width: int
    keeps_batch: bool

    @nn.compact
    def __call__(self, batch: Batch, mode: Mode) -> Feed:
        real = batch.images.astype(jnp.float32)
        count, *size, channels = real.shape
        doublings = max(2, math.ceil(math.log2(max(size) / _LARGEST_START)))
        norm = functools.partial(
            nn.BatchNorm, not mode.train, momentum=0.9, axis_name=mode.axis_name
        )

        def shape(halvings: int, features: int) -> tuple[int, ...]:
            return count, *(math.ceil(side / 2**halvings) for side in size), features

        def convolved(x: jax.Array, features: int) -> jax.Array:
            return Conv(features, None, 3, bias=0.0)(FeatureMap(x.astype(mode.precision), None))[0]

        noise = jax.vmap(lambda key: jax.random.normal(key, (_NOISE,)))(batch.keys)
        first = shape(doublings, self.width)
        x = norm()(nn.Dense(math.prod(first[1:]))(noise).reshape(first))
        for left in reversed(range(doublings)):
            x = jax.image.resize(x.astype(mode.precision), shape(left, self.width), "nearest")
            x = convolved(x, self.width if left else self.width // 2)
            x = nn.leaky_relu(norm(epsilon=_HIDDEN_EPSILON)(x), 0.2)
        x = jnp.tanh(convolved(x, channels).astype(jnp.float32))
        standardised = norm(use_scale=False, use_bias=False)(x)

        mean, square = real.mean((0, 1, 2)), jnp.square(real).mean((0, 1, 2))
        if mode.axis_name:
            mean, square = jax.lax.pmean((mean, square), mode.axis_name)
        dreams = mean + jnp.sqrt(jnp.maximum(square - mean**2, 0.0)) * standardised
        return Feed(jnp.concatenate([real, dreams]) if self.keeps_batch else dreams, standardised)


def _old_logits(forward: Forward, temperature: float = 1.0) -> jax.Array:
    return losses.keep_classes(forward.logits / temperature, 0, forward.classes.old)


@dataclasses.dataclass(frozen=True)
class DreamContent(Term):
    """Cross-entropy against each dream's own top class, at a high temperature."""

    name = "content"

    def __call__(self, forward: Forward) -> jax.Array:
        return -jax.nn.log_softmax(_old_logits(forward, _CONTENT_TEMPERATURE)).max(1).mean()


@dataclasses.dataclass(frozen=True)
class Diversity(Term):
    """One minus the entropy of the batch's mean prediction, as a share of its greatest value."""

    name = "diversity"

    def __call__(self, forward: Forward) -> jax.Array:
        shares = jax.nn.softmax(_old_logits(forward)).mean(0)
        entropy = -xlogy(shares, jnp.maximum(shares, _EPSILON**2)).sum()
        return 1 - entropy / jnp.log(jnp.maximum(forward.classes.old, 2))


@dataclasses.dataclass(frozen=True)
class StatisticsMatching(Term):
    """The Gaussian KL from each BatchNorm's running statistics to the batch's, as a mean."""

    name = "statistics"
    reads_statistics = True

    def __call__(self, forward: Forward) -> jax.Array:
        divergences = []
        for layer in forward.statistics:
            kept, dreamt = layer.variance + _EPSILON, layer.batch_variance + _EPSILON
            spread = kept + jnp.square(layer.mean - layer.batch_mean)
            divergences.append((jnp.log(dreamt / kept) + spread / dreamt - 1).mean() / 2)
        return jnp.stack(divergences).mean()


@dataclasses.dataclass(frozen=True)
class Smoothness(Term):
    """The mean squared difference between the standardised dreams and a 5x5 blur of them."""

    name = "smoothness"

    def __call__(self, forward: Forward) -> jax.Array:
        dreams = forward.companion
        blurred = jnp.pad(dreams, ((0, 0), (2, 2), (2, 2), (0, 0)), "reflect")
        for axis in (1, 2):
            side = dreams.shape[axis]
            shifted = [jax.lax.slice_in_dim(blurred, n, n + side, axis=axis) for n in range(5)]
            blurred = jnp.stack(shifted, -1) @ (_BLUR / _BLUR.sum())
        return jnp.square(dreams - blurred).mean()
