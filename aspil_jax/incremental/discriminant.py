"""A linear discriminant that is balanced over classes, from few images and remembered means."""

import numpy as np
import scipy  # its submodules are slow to import, and load on first use

_LEAST_VARIANCE = 1e-6  # for classes that have one image each
_MEAN_LEAD = 5.0  # in logits; it gave CIFAR-100's validation images about their best likelihood


class Scatter:
    """Each class's mean in a sample, and the covariance about them, with classes weighed alike."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, classes: int) -> None:
        """`features` is [images, features]. A class with no image gets the others' mean."""
        counts = np.bincount(labels, minlength=classes).astype(np.float32)
        shares = (labels == np.arange(classes)[:, None]) / np.maximum(counts, 1)[:, None]
        self.means = shares @ features
        self.means[counts == 0] = self.means[counts > 0].mean(0)
        weights = np.sqrt(shares.sum(0) / np.count_nonzero(counts), dtype=np.float32)
        self._deviations = weights[:, None] * (features - self.means[labels])
        self._covariance = self._deviations.T @ self._deviations

    def solved(self, right: np.ndarray, shrinkage: float) -> np.ndarray:
        """Returns S⁻¹ · right, where `shrinkage` times its mean variance is added to S."""
        added = shrinkage * self._covariance.diagonal().mean() + _LEAST_VARIANCE
        shrunk = self._covariance + added * np.eye(len(self._covariance), dtype=np.float32)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(shrunk, overwrite_a=True), right)

    def means_given(self, other: "Scatter", true_means: np.ndarray, shrinkage: float) -> np.ndarray:
        """Returns better class means, from `other` features of the same images.

        The `true_means` of those show how each class's sample is atypical, and a regression carries
        that error over to these features.
        """
        errors = other.solved((true_means - other.means).T, shrinkage)
        return self.means + (other._deviations @ errors).T @ self._deviations


def discriminant(
    scatter: Scatter, means: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [features, classes] kernel and the biases that give classes equal priors."""
    centre = means.mean(0)
    kernel = scatter.solved((means - centre).T, shrinkage)
    bias = -np.einsum("cf,fc->c", means + centre, kernel) / 2
    # In so many dimensions the Gaussians are far too sure of themselves. A scale, which changes no
    # prediction, sets how far a class's mean leads its runner-up.
    lead = np.ptp(np.sort(means @ kernel + bias, 1)[:, -2:], 1).mean()
    scale = np.float32(_MEAN_LEAD / max(lead, 1.0))
    return scale * kernel, scale * bias
