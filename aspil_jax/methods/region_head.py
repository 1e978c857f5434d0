"""Fits the head of `kept_regions` in closed form, to the features of all regions.

The head keeps the sum and the count of each class's features. A frozen region's class means stay
true for good, so only a new region's have to be estimated from the exemplars.
"""

from collections.abc import Mapping

import numpy as np

from aspil_jax.incremental.discriminant import Scatter, discriminant
from aspil_jax.inference.embedder import embed
from aspil_jax.models.channels import Tree
from aspil_jax.models.variables import with_head
from aspil_jax.training.outcome import Outcome


def with_balanced_head(
    trained: Outcome, frozen: Mapping[int, int], shrinkage: float, discount: float
) -> Tree:
    """Returns the variables with a new head. `frozen` gives the kept regions' earlier numbers."""
    labels, seen = trained.training_set.labels, trained.seen_classes
    kept_counts = trained.variables["batch_stats"]["head"]["counts"][:seen]
    # A correction clears a class's sums, and its exemplars then stand for it.
    is_uncounted = (np.arange(len(labels)) >= trained.exemplars) | (kept_counts[labels] == 0)
    counts = kept_counts + np.bincount(labels[is_uncounted], minlength=seen).astype(np.float32)
    scatter = Scatter(head_inputs(trained), labels, seen)
    means = scatter.means
    if trained.teacher:
        earlier = head_inputs(trained.as_teacher)
        sums = trained.teacher["batch_stats"]["head"]["sums"].T[:seen].copy()
        np.add.at(sums, labels[is_uncounted], earlier[is_uncounted])
        known = sums / np.maximum(counts, 1)[:, None]
        means = scatter.means_given(Scatter(earlier, labels, seen), known, shrinkage)
        width = means.shape[1] // trained.architecture.branches
        now, before = (each.reshape(seen, -1, width) for each in (means, known))
        for number, earlier_number in frozen.items():
            now[:, number - 1] = before[:, earlier_number - 1]
        # The newest region learned its exemplars by heart, so they lie further apart than the
        # images that they stand for.
        present = np.bincount(labels, minlength=seen)
        absent = (present > 0) * (1 - present / np.maximum(counts, 1)).clip(0)
        now[:, -1] -= discount * absent[:, None] * (now[:, -1] - now[:, -1].mean(0))
    kernel, bias = discriminant(scatter, means, shrinkage)

    def padded(array: np.ndarray) -> np.ndarray:
        spare = trained.architecture.capacity - seen
        return np.pad(array.astype(np.float32), [(0, 0)] * (array.ndim - 1) + [(0, spare)])

    variables = with_head(trained.variables, kernel=padded(kernel), bias=padded(bias))
    statistics = {"head": {"sums": padded(means.T * counts), "counts": padded(counts)}}
    return variables | {"batch_stats": variables["batch_stats"] | statistics}


def head_inputs(outcome: Outcome) -> np.ndarray:
    """Returns the training set's features, as the head reads them."""
    embedding = embed(outcome, outcome.training_set.images)
    return embedding.features * embedding.lengths[:, None]
