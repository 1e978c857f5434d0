"""EWC (Kirkpatrick et al., 2017): no memory; weights that mattered are held near their values.

We use the backbone's true Fisher diagonal, averaged over images, summed over tasks and capped where
SGD would diverge. A weight of 40 is about FACIL's 5,000.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive
from aspil_jax.methods.entry import RATE_AND_HEAD, with_fields
from aspil_jax.methods.method import Method, one_stage
from aspil_jax.models.channels import Tree
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network
from aspil_jax.system.runtime import full_precision
from aspil_jax.training import losses
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Scope
from aspil_jax.training.terms import CrossEntropy, Forward, Term

_IMAGES_PER_DRAW = 32
# The cap on rate * weight * Fisher. SGD with Nesterov momentum 0.9 diverges from 1.36.
_MAX_STIFFNESS = 0.5


@dataclasses.dataclass(frozen=True)
class Consolidation(Term):
    """EWC's penalty: half the sum of F * (θ - θ*)² over the backbone."""

    name = "consolidation"
    reads_teacher = True
    largest_fisher: float = np.inf

    def __call__(self, forward: Forward) -> jax.Array:
        def penalty(fisher: jax.Array, now: jax.Array, before: jax.Array) -> jax.Array:
            return jnp.minimum(fisher, self.largest_fisher) * jnp.square(now - before) / 2

        backbones = (params["backbone"] for params in (forward.params, forward.teacher_params))
        return optax.tree.sum(jax.tree.map(penalty, forward.notes, *backbones))


def fisher_draw(logits_of: Callable[[Tree], jax.Array], params: Tree, signs: jax.Array) -> Tree:
    """Returns an unbiased sample of a batch's summed Fisher diagonal, from one backward pass.

    With random `signs`, each image's cotangent has mean 0 and the softmax's covariance
    diag(p) - ppᵀ. So the products between images cancel, and no per-image gradient is needed.
    """
    logits, backward = jax.vjp(logits_of, params)
    probabilities = jax.nn.softmax(logits)
    noise = jnp.sqrt(probabilities) * signs
    (gradient,) = backward(noise - probabilities * noise.sum(-1, keepdims=True))
    return jax.tree.map(jnp.square, gradient)


@functools.partial(jax.jit, static_argnums=0)
@full_precision
def _add_batch_fisher(
    architecture: Architecture,
    total: Tree,
    variables: Tree,
    images: jax.Array,
    signs: jax.Array,
    classes: tuple[int, int],
) -> Tree:
    def logits_of(backbone: Tree) -> jax.Array:
        params = {**variables["params"], "backbone": backbone}
        _, logits = Network(architecture).apply({**variables, "params": params}, images, Mode())
        return losses.keep_classes(jnp.asarray(logits), *classes)

    return optax.tree.add(total, fisher_draw(logits_of, variables["params"]["backbone"], signs))


def summed_fisher(outcome: Outcome) -> Tree:
    """Returns this task's Fisher diagonal, added to that of the earlier tasks."""
    images, variables = outcome.training_set.images, jax.device_put(outcome.variables)
    classes = outcome.old_classes, outcome.seen_classes
    total = jax.tree.map(np.zeros_like, outcome.variables["params"]["backbone"])
    generator = np.random.default_rng(0)
    for start in range(0, len(images), _IMAGES_PER_DRAW):
        places = np.arange(start, start + _IMAGES_PER_DRAW)
        signs = generator.choice([-1, 1], (len(places), outcome.architecture.capacity))
        signs[places >= len(images)] = 0  # padding
        batch = images[places % len(images)]
        total = _add_batch_fisher(
            outcome.architecture, total, variables, batch, np.float32(signs), classes
        )
    fisher = jax.tree.map(lambda leaf: np.asarray(leaf) / len(images), total)
    return fisher if outcome.notes is None else jax.tree.map(np.add, outcome.notes, fisher)


@with_fields(RATE_AND_HEAD | {"weight": positive(40.0)}, reads_memory_size=False)
def ewc(config: ConfigDict) -> Method:
    section = config.ewc
    penalty = Consolidation(section.weight, _MAX_STIFFNESS / (section.rate * section.weight))
    terms = (CrossEntropy(new_classes_only=True), penalty)
    method = one_stage(config, section.rate, section.head, terms, scope=Scope.ALL_BUT_OLD_CLASSES)
    return dataclasses.replace(method, memory_size=None, take_notes=summed_fisher)
