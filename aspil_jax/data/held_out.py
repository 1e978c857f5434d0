"""The held-out images and digests that a workdir keeps, so that it needs no original data."""

from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import LabelledImages
from aspil_jax.data.known_images import KnownImages


class HeldOutSet(NamedTuple):
    held_out: LabelledImages  # never trained on
    held_out_counts: np.ndarray  # by class: how many there were before any was dropped
    known: KnownImages  # every image that the model was given

    def trimmed(self, per_class: int) -> "HeldOutSet":
        """Returns a copy with at most `per_class` held-out images of each class."""
        kept = self.held_out.places_in_class() < per_class
        return self._replace(held_out=self.held_out.take(kept))
