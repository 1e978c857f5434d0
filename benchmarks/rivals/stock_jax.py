"""JAX as it comes: Flax's own layers, float32, and one jitted step at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.rivals import protocol


class ResNet(nn.Module):
    settings: protocol.Settings

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> tuple[jax.Array, jax.Array]:
        """Features and logits."""

        def conv_norm(
            x: jax.Array, outputs: int, size: int, stride: int, gamma: float = 1.0
        ) -> jax.Array:
            start = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
            x = nn.Conv(
                outputs, (size, size), stride, size // 2, use_bias=False, kernel_init=start
            )(x)
            scale = nn.initializers.constant(gamma)
            return nn.BatchNorm(not train, momentum=0.9, scale_init=scale)(x)

        x = (images - protocol.PIXEL_MEAN) / protocol.PIXEL_DEVIATION
        x = nn.relu(conv_norm(x, self.settings.width, 3, self.settings.stem_stride))
        for _, outputs, stride in self.settings.block_shapes():
            inner = nn.relu(conv_norm(x, outputs, 3, stride))
            residual = conv_norm(inner, outputs, 3, 1, self.settings.last_gamma)
            x = nn.relu(residual + (conv_norm(x, outputs, 1, stride) if stride > 1 else x))
        features = x.mean((1, 2))
        return features, nn.Dense(sum(self.settings.task_sizes))(features)


def icarl_loss(
    logits: jax.Array, labels: jax.Array, teacher_logits: jax.Array | None, old: int, seen: int
) -> jax.Array:
    classes = jnp.arange(logits.shape[1])
    targets = jax.nn.one_hot(labels, len(classes))
    if teacher_logits is not None:
        targets = jnp.where(classes < old, nn.sigmoid(teacher_logits), targets)
    return (optax.sigmoid_binary_cross_entropy(logits, targets) * (classes < seen)).sum(1).mean()


def _cropped_and_flipped(key: jax.Array, image: jax.Array) -> jax.Array:
    corner_key, flip_key = jax.random.split(key)
    corner = jax.random.randint(corner_key, (2,), 0, 2 * protocol.PADDING + 1)
    padded = jnp.pad(image, [(protocol.PADDING,) * 2] * 2 + [(0, 0)])
    image = jax.lax.dynamic_slice(padded, (*corner, 0), image.shape)
    return jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)


class Learner(protocol.Learner):
    def __init__(self, settings: protocol.Settings) -> None:
        super().__init__(settings)
        network = ResNet(settings)
        start = jax.jit(functools.partial(network.init, train=False))
        self.variables = start(jax.random.key(0), np.zeros((1, 32, 32, 3), np.uint8))
        self._evaluate = jax.jit(functools.partial(network.apply, train=False))
        self._sgd = optax.chain(
            optax.add_decayed_weights(settings.weight_decay),
            optax.trace(settings.momentum, nesterov=True),
        )
        self._step = jax.jit(self._eager_step, donate_argnums=0)
        self._generator = np.random.default_rng(0)

    def _eager_step(
        self, state: Any, teacher: Any, batch: Any, bounds: tuple[int, int], rate: float, seed: int
    ) -> Any:
        (variables, momentum), (images, labels) = state, batch
        keys = jax.random.split(jax.random.key(seed), len(images))
        images = jax.vmap(_cropped_and_flipped)(keys, images)
        taught = self._evaluate(teacher, images)[1] if teacher else None

        def loss(params: Any) -> tuple[jax.Array, Any]:
            (_, logits), statistics = ResNet(self.settings).apply(
                {**variables, "params": params}, images, train=True, mutable="batch_stats"
            )
            return icarl_loss(logits, labels, taught, *bounds), statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(variables["params"])
        directions, momentum = self._sgd.update(gradients, momentum, variables["params"])
        params = jax.tree.map(lambda p, d: p - rate * d, variables["params"], directions)
        return {**statistics, "params": params}, momentum

    def train(self, images: np.ndarray, labels: np.ndarray, old: int, seen: int) -> Iterator[None]:
        teacher = jax.tree.map(jnp.copy, self.variables) if old else None
        state = self.variables, self._sgd.init(self.variables["params"])
        for rates in self.settings.rates(len(images)):
            order = self._generator.permutation(len(images))
            batches = np.resize(order, (len(rates), self.settings.batch_size))
            for chosen, rate in zip(batches, rates, strict=True):
                batch, seed = (images[chosen], labels[chosen]), self._generator.integers(2**31)
                state = self._step(state, teacher, batch, (old, seen), float(rate), int(seed))
                self.variables = state[0]
                if jax.default_backend() == "cpu":  # else a timed run queues minutes of steps
                    self.wait()
                yield

    def peak_device_bytes(self) -> int:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)

    def wait(self) -> None:
        jax.block_until_ready(self.variables)

    def features(self, images: np.ndarray) -> np.ndarray:
        size = self.settings.batch_size
        batches = np.resize(images, (-(-len(images) // size), size, *images.shape[1:]))
        rows = [self._evaluate(self.variables, batch)[0] for batch in batches]
        return np.concatenate(rows)[: len(images)]
