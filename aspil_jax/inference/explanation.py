"""Why a model gave an answer: the places in the image, and the taught photos most like it."""

import functools
import itertools
from collections.abc import Iterator

import jax
import numpy as np

from aspil_jax.data.images import keys_of, unit_rows
from aspil_jax.data.known_images import Entry
from aspil_jax.inference.predictor import Predictor, traced
from aspil_jax.storage.snapshots import HeadSnapshot

_GRID = 6


class Explainer:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._snapshot = predictor, predictor.snapshot

    def heat_map(
        self, pixels: np.ndarray, features: np.ndarray, label: int, rival: int
    ) -> np.ndarray:
        """Returns a small square map of what each place adds to the lead of `label` over `rival`.

        `features` are the image's, as the predictor gives them.
        """
        predictor = self._predictor
        if encoding := predictor.encoding:
            if not isinstance(self._snapshot, HeadSnapshot):  # a network lies between
                features = unit_rows(encoding.computed(pixels[None]))

            def lead(inputs: jax.Array) -> jax.Array:
                logits = traced(self._snapshot, inputs.reshape(1, 1, 1, -1))[1][0]
                return logits[label] - logits[rival]

            return encoding.evidence(pixels, np.asarray(jax.grad(lead)(features.ravel())))
        # A small network is quick enough to run with each place covered in turn.
        covered = np.repeat(pixels[None], 1 + _GRID**2, 0)
        edges = (
            itertools.pairwise(np.linspace(0, n, _GRID + 1).astype(int)) for n in pixels.shape[:2]
        )
        for image, (rows, columns) in zip(covered[1:], itertools.product(*edges), strict=True):
            image[slice(*rows), slice(*columns)] = pixels.mean((0, 1))
        logits = predictor.of_kept(covered).logits
        leads = logits[:, label] - logits[:, rival]
        return (leads[0] - leads[1:]).reshape(_GRID, _GRID)

    def nearest(self, features: np.ndarray) -> Iterator[Entry]:
        """Yields the kept training images that came from a file, the most alike first."""
        entries, taught = self._taught
        return (entries[place] for place in np.argsort(-(taught @ features), stable=True))

    @functools.cached_property
    def _taught(self) -> tuple[list[Entry], np.ndarray]:
        memory, names = self._snapshot.memory, self._snapshot.class_names
        by_key = {
            (e.origin.key, e.name): e for e in self._snapshot.known.entries(names) if e.origin.path
        }
        pairs = zip(keys_of(memory.images).tolist(), memory.labels, strict=True)
        entries = [by_key.get((key, names[label])) for key, label in pairs]
        images = memory.images[[entry is not None for entry in entries]]
        is_head = isinstance(self._snapshot, HeadSnapshot)  # whose scores would only cost time
        features = unit_rows(images) if is_head else self._predictor.of_kept(images).features
        return [*filter(None, entries)], features
