"""The 8x8 handwritten digits that come with scikit-learn."""

import numpy as np

from aspil_jax.data.images import Dataset, LabelledImages

_BRIGHTEST = 16


def load() -> Dataset:
    """Returns the digits as RGB images, with every fifth image of a class as a test image."""
    from sklearn.datasets import load_digits  # a second to import, and only this set needs it

    digits = load_digits()
    grey = np.round(digits.images * 255 / _BRIGHTEST).astype(np.uint8)
    everything = LabelledImages(np.repeat(grey[..., None], 3, -1), digits.target.astype(np.int32))
    is_test = everything.places_in_class() % 5 == 4
    names = tuple(str(name) for name in digits.target_names)
    return Dataset(everything.take(~is_test), everything.take(is_test), names)
