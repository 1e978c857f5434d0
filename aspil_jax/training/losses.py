"""The losses, as pure functions of a whole batch.

Logits are [batch, capacity], with classes in learning order: `[0, old)` are the classes of earlier
tasks and `[old, seen)` are the new ones. Both bounds may be traced.
"""

import chex
import jax
import jax.numpy as jnp
import optax

Count = jax.Array | int

_LEAST_TRUSTED_COUNT = 10
_MASKED = -1e9  # finite, so that zero times a masked log-probability is zero
_MARGIN_OFFSET = 2.0  # s0; it keeps the logarithm's argument at 1 or more
_HARD_SAMPLE_DIVISOR = 5  # k = batch / 5


def between(logits: jax.Array, first: Count, stop: Count) -> jax.Array:
    """Returns a [capacity] mask that is True for the classes `[first, stop)`."""
    classes = jnp.arange(logits.shape[-1])
    return (classes >= first) & (classes < stop)


def keep_classes(logits: jax.Array, first: Count, stop: Count) -> jax.Array:
    """Returns the logits, with all classes outside `[first, stop)` masked out of any softmax."""
    return jnp.where(between(logits, first, stop), logits, _MASKED)


def trusted_counts(class_counts: jax.Array, old_classes: Count) -> jax.Array:
    """Raises the count of each tiny class, which a full adjustment would favour far too much.

    The floor is never above the largest old class, so a small memory is still adjusted for in full.
    """
    largest_old = jnp.where(between(class_counts, 0, old_classes), class_counts, 0).max()
    return jnp.maximum(class_counts, jnp.minimum(largest_old, _LEAST_TRUSTED_COUNT))


def adjust_logits(logits: jax.Array, class_counts: jax.Array) -> jax.Array:
    """Adds the log of each class's training count (Menon et al., 2021)."""
    return logits + jnp.log(jnp.maximum(class_counts, 1))


def cross_entropy(
    logits: jax.Array,
    labels: jax.Array,
    first: Count,
    stop: Count,
    smoothing: float = 0.0,
    prior_logits: jax.Array | None = None,
) -> jax.Array:
    """Returns the cross-entropy over the classes `[first, stop)` (equations 6 and 8).

    The mean is over the samples of those classes. `smoothing` is the share of each label that is
    spread over those classes: evenly, or by the softmax of `prior_logits`.
    """
    chex.assert_shape(labels, logits.shape[:1])
    logits = keep_classes(logits, first, stop)
    each = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    if smoothing:
        prior = jnp.zeros(logits.shape[-1]) if prior_logits is None else prior_logits
        spread = jax.nn.softmax(keep_classes(prior, first, stop))
        each = (1 - smoothing) * each + smoothing * optax.softmax_cross_entropy(logits, spread)
    is_included = (labels >= first) & (labels < stop)
    return jnp.where(is_included, each, 0.0).sum() / jnp.maximum(is_included.sum(), 1)


def distillation(
    logits: jax.Array, teacher_logits: jax.Array, old: Count, temperature: float
) -> jax.Array:
    """Returns the soft cross-entropy over the old classes, with no T² factor (equation 9)."""
    chex.assert_equal_shape([logits, teacher_logits])
    targets = jax.nn.softmax(keep_classes(teacher_logits / temperature, 0, old))
    return optax.softmax_cross_entropy(keep_classes(logits / temperature, 0, old), targets).mean()


def margin(logits: jax.Array, labels: jax.Array, old: Count, seen: Count) -> jax.Array:
    """Returns log(2 + the mean of the k largest gaps), or 0 with no old-class sample (equation 10).

    An old-class sample's gap is its largest new-class probability minus its largest old-class one.
    """
    chex.assert_shape(labels, logits.shape[:1])
    probabilities = jax.nn.softmax(keep_classes(logits, 0, seen))
    best_new = jnp.where(between(logits, old, seen), probabilities, 0.0).max(-1)
    best_old = jnp.where(between(logits, 0, old), probabilities, 0.0).max(-1)
    is_old = labels < old
    k = max(1, len(labels) // _HARD_SAMPLE_DIVISOR)
    hardest, _ = jax.lax.top_k(jnp.where(is_old, best_new - best_old, _MASKED), k)
    used = jnp.minimum(is_old.sum(), k)
    mean_gap = jnp.where(jnp.arange(k) < used, hardest, 0.0).sum() / jnp.maximum(used, 1)
    return jnp.where(used > 0, jnp.log(_MARGIN_OFFSET + mean_gap), 0.0)


def sigmoid_cross_entropy(
    logits: jax.Array, labels: jax.Array, first: Count, stop: Count, smoothing: float = 0.0
) -> jax.Array:
    """Returns iCaRL's classification loss: a binary loss for each of `[first, stop)`, summed."""
    targets = (1 - smoothing) * jax.nn.one_hot(labels, logits.shape[-1]) + smoothing / stop
    return _binary_losses(logits, targets, first, stop)


def sigmoid_distillation(logits: jax.Array, teacher_logits: jax.Array, old: Count) -> jax.Array:
    """Returns iCaRL's distillation loss: a binary loss for each old class, against the teacher."""
    return _binary_losses(logits, jax.nn.sigmoid(teacher_logits), 0, old)


def _binary_losses(logits: jax.Array, targets: jax.Array, first: Count, stop: Count) -> jax.Array:
    chex.assert_equal_shape([logits, targets])
    each = optax.sigmoid_binary_cross_entropy(logits, targets)
    return jnp.where(between(logits, first, stop), each, 0.0).sum(-1).mean()
