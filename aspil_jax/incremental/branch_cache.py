"""Remembers the features of frozen branches, which every later task would else compute again."""

import hashlib
from collections.abc import Callable

import jax
import numpy as np

from aspil_jax.models.channels import Tree


class BranchCache:
    """Features by the content of a branch and of an image. It serves the networks of one run."""

    def __init__(self) -> None:
        self._used: dict[tuple[bytes, bytes], np.ndarray] = {}
        self._earlier: dict[tuple[bytes, bytes], np.ndarray] = {}

    def start_task(self) -> None:
        """Drops the features that the task before did not ask for."""
        self._used, self._earlier = {}, self._used

    def features(
        self, branch: Tree, image_keys: list[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """Returns a row for each image. `compute` is given the places of those that are unknown."""
        digest = hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(branch)))
        branch_key = digest.digest()
        keys = [(branch_key, image) for image in image_keys]
        self._used |= {key: self._earlier.pop(key) for key in keys if key in self._earlier}
        if unknown := [place for place, key in enumerate(keys) if key not in self._used]:
            # A view of one row would keep all the others in memory.
            rows = map(np.copy, compute(unknown))
            self._used |= zip((keys[place] for place in unknown), rows, strict=True)
        return np.stack([self._used[key] for key in keys])
