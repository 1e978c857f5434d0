"""The exemplar memory: how the budget is split between classes, and which images fill it."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.data.images import LabelledImages


def exemplar_counts(available: np.ndarray, budget: int) -> np.ndarray:
    """Returns how many exemplars each class keeps, given the images `available` in each.

    The budget is split evenly. A class with fewer images than its share keeps them all, and the
    others take the rest. Any remainder goes to the earliest classes.
    """
    levels = np.arange(min(available.max(), budget) + 1)
    held_at_level = np.minimum(available[None, :], levels[:, None]).sum(1)
    counts = np.minimum(available, levels[held_at_level <= budget][-1])
    counts[np.flatnonzero(available > counts)[: budget - counts.sum()]] += 1
    return counts


@jax.jit
def herding_order(features: jax.Array, present: jax.Array, picks: jax.Array | int) -> jax.Array:
    """Ranks images by iCaRL's herding: each pick brings the picks' mean closest to the class mean.

    Args:
        features: [classes, images, features], normalised, with short classes padded.
        present: [classes, images], False on padding.
        picks: How many images to rank in each class.

    Returns:
        [classes, images] indices, of which the first `picks` in a row are its ranking.
    """
    chex.assert_shape(present, features.shape[:2])
    means = features.mean(1, where=present[..., None])
    square_norms = jnp.square(features).sum(-1)
    classes = jnp.arange(len(features))

    def pick(index: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        order, unpicked, shortfall = state
        shortfall += means  # the feature that would put the exemplars' mean on the class's
        overlap = jnp.einsum("cif,cf->ci", features, shortfall, precision="highest")
        best = jnp.where(unpicked, square_norms - 2 * overlap, jnp.inf).argmin(1)
        return (
            order.at[:, index].set(best),
            unpicked.at[classes, best].set(False),
            shortfall - features[classes, best],
        )

    start = (jnp.zeros(present.shape, jnp.int32), present, jnp.zeros_like(means))
    return jax.lax.fori_loop(0, picks, pick, start)[0]


def choose_exemplars(
    candidates: LabelledImages, features: np.ndarray, exemplars: int, budget: int
) -> np.ndarray:
    """Returns the indices of the candidates to keep, class by class and best first.

    The first `exemplars` candidates are the current memory, already in herding order, so a class
    with no other image keeps a prefix. `features` is [candidates, features], normalised.
    """
    members = [np.flatnonzero(candidates.labels == c) for c in range(candidates.labels.max() + 1)]
    counts = exemplar_counts(np.array([len(indices) for indices in members]), budget)
    herded, ranking = np.unique(candidates.labels[exemplars:]), list(members)

    def size_class(label: int) -> int:
        return len(members[label]).bit_length()

    # Classes of like size are ranked together, so that padding at most doubles the memory.
    for _, group in itertools.groupby(sorted(herded, key=size_class), size_class):
        labels = list(group)
        padded = np.full((len(labels), max(len(members[label]) for label in labels)), -1)
        for row, label in zip(padded, labels, strict=True):
            row[: len(members[label])] = members[label]
        order = np.asarray(herding_order(features[padded], padded >= 0, int(counts[labels].max())))
        for label, ranked in zip(labels, np.take_along_axis(padded, order, 1), strict=True):
            ranking[label] = ranked
    return np.concatenate([indices[:count] for indices, count in zip(ranking, counts, strict=True)])
