"""A model's features in an order that does not depend on how they were taught."""

from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import LabelledImages, keys_of


class Distinct(NamedTuple):
    """Labelled features without repeats, in an order that is as good as random."""

    features: np.ndarray  # [images, features]
    labels: np.ndarray
    keys: np.ndarray  # of the features
    groups: np.ndarray  # equal for near copies, and for the photos of one shoot

    @classmethod
    def of(cls, kept: LabelledImages, groups: np.ndarray | None = None) -> "Distinct":
        keys = keys_of(kept.images)
        pairs = np.stack([keys, kept.labels.astype(np.uint64)])
        order = np.unique(pairs, axis=1, return_index=True)[1]
        features = kept.images.reshape(-1, kept.images.shape[-1])[order]
        groups = np.arange(len(order)) if groups is None else groups[order]
        return cls(features, kept.labels[order], keys[order], groups)
