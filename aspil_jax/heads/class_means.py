"""The cosine to each class's mean feature."""

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

from aspil_jax.data.images import unit_rows


def summed(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns the float32 [classes, features] sum of each class's [images, features]."""
    ones = np.ones(len(labels), np.float32)
    members = scipy.sparse.csr_array((ones, (labels, range(len(labels)))), (classes, len(labels)))
    return members @ features.astype(np.float32)


def left_out_cosines(
    features: np.ndarray, labels: np.ndarray, sums: np.ndarray, chosen: list[np.ndarray]
) -> np.ndarray:
    """Returns the [images, classes] cosines of the `chosen` groups to the means without them."""
    directions, parts = unit_rows(sums), [np.zeros((0, len(sums)), np.float32)]
    for members in chosen:
        rows, (classes, places) = features[members], np.unique_inverse(labels[members])
        others = sums[classes] - (places == np.arange(len(classes))[:, None]) @ rows.astype("f")
        parts.append(unit_rows(rows) @ directions.T)
        parts[-1][:, classes] = unit_rows(rows) @ unit_rows(others).T
    return np.concatenate(parts)
