"""Groups the images that are one photo: saved again, resized, slightly cropped or mirrored.

Such images must not test one another. benchmarks/near_copies.py measures what the rules find.
"""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import scipy  # its submodules are slow to import, and load on first use
from PIL import Image

from aspil_jax.data.images import unit_rows

_SKETCH_SIDE = 16
_DETAIL_SIDE, _OUTLINE_SIDE = 12, 6
_CUTS = (0.0, 0.045, 0.09, 0.135)  # from each edge, as shares of the side
_OUTLINE_CUTS = ((0.0, 0.0), (0.1, 0.1))
_CANDIDATES = 4  # for each image, by outline
_LEAST_OUTLINE_LIKENESS = 0.75
# A copy's unlikeness to its original, as a share of that of two different photos.
_SKETCH_SHARE = 0.2
_ALL_COPIES = 0.87  # the median likeness of a class that has no two different photos
_SAMPLE = 12
_ROWS_AT_A_TIME, _PAIRS_AT_A_TIME = 1024, 16

Pairs = tuple[np.ndarray, np.ndarray]


def sketch_of(pixels: np.ndarray) -> bytes:
    """Returns a tiny grey picture of an image, which is enough to recognise a copy of it."""
    grey = Image.fromarray(pixels).convert("L")
    return grey.resize((_SKETCH_SIDE, _SKETCH_SIDE), Image.Resampling.BICUBIC).tobytes()


def as_array(sketches: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(sketches), np.uint8).reshape(-1, _SKETCH_SIDE, _SKETCH_SIDE)


def connected(count: int, pairs: Iterable[Pairs]) -> np.ndarray:
    """Returns a group's number for each of `count` images, the same for both of each pair."""
    ends = np.hstack([np.zeros((2, 0), int), *(np.array(pair, int) for pair in pairs)])
    links = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def alike_sketches(
    sketches: np.ndarray, labels: np.ndarray, classes: Collection[int]
) -> Iterator[Pairs]:
    """Yields indices of near copies within each of `classes`, for [count, side, side] sketches."""
    between_classes = functools.cache(lambda: _usual_likeness(sketches, labels))
    for members in (members for members in _classes(labels) if labels[members[0]] in classes):
        *pairs, likeness = _nearest(*_outlines(sketches[members]))
        candidates = np.sort(pairs, 0)[:, likeness >= _LEAST_OUTLINE_LIKENESS]
        one, other = members[np.unique(candidates, axis=1)]
        likeness = _likeness(sketches, one, other)
        if (likeness >= 1 - _SKETCH_SHARE).any():
            within = _usual_likeness(sketches[members], np.arange(len(members)))
            usual = max(between_classes(), within if within < _ALL_COPIES else 0)
            is_copy = 1 - likeness <= _SKETCH_SHARE * (1 - usual)
            yield one[is_copy], other[is_copy]


def _classes(labels: np.ndarray) -> list[np.ndarray]:
    """Returns the indices of each class that has two images or more."""
    every = np.split(np.argsort(labels, stable=True), np.bincount(labels).cumsum())
    return [members for members in every if len(members) > 1]


def _nearest(*views: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns each unit row beside its nearest others in any view, with their cosines."""
    rows, found = views[0], []
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        part = np.arange(start, min(start + _ROWS_AT_A_TIME, len(rows)))
        cosines = functools.reduce(np.maximum, (rows[part] @ view.T for view in views))
        cosines[part - start, part] = -np.inf
        count = min(_CANDIDATES, len(rows) - 1)
        others = np.argpartition(cosines, -count)[:, -count:]
        found.append((part.repeat(count), others.flat, np.take_along_axis(cosines, others, 1).flat))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _usual_likeness(sketches: np.ndarray, labels: np.ndarray) -> float:
    """Returns the median likeness of a few images that have different labels."""
    first = np.sort(np.unique(labels, return_index=True)[1])[:_SAMPLE]
    sample = np.union1d(first, np.arange(min(_SAMPLE, len(labels))))
    one, other = (sample[ends] for ends in np.nonzero(labels[sample, None] < labels[sample]))
    return float(np.median(_likeness(sketches, one, other))) if len(one) else 0.0


def _likeness(sketches: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns each pair's best correlation of fine detail, over crops and mirrorings of either."""
    windows = _windows()
    best = np.zeros(len(one), np.float32)
    for start in range(0, len(one), _PAIRS_AT_A_TIME):
        part = slice(start, start + _PAIRS_AT_A_TIME)
        for whole, cut in itertools.permutations([sketches[one[part]], sketches[other[part]]]):
            views = np.stack([whole, whole[..., ::-1]], 1).astype(np.float32)
            details = _unit(windows[0] @ views @ windows[0].T, 2)
            crops = windows.reshape(-1, _SKETCH_SIDE)
            crops = (crops @ cut.astype(np.float32) @ crops.T).reshape(-1, *windows.shape[:2] * 2)
            crops = _unit(crops.swapaxes(2, 3), len(windows) ** 2)
            best[part] = np.maximum(best[part], (crops @ details.mT).max((1, 2)))
    return best


def _unit(maps: np.ndarray, each: int) -> np.ndarray:
    """Returns [images, each, values] rows of unit length, or shorter where they are nearly flat."""
    rows = maps.reshape(len(maps), each, -1)
    return rows / np.sqrt(np.einsum("iev,iev->ie", rows, rows) + 1)[..., None]


def _outlines(sketches: np.ndarray) -> Iterator[np.ndarray]:
    """Yields coarse unit rows of the whole pictures, and then of crops and mirror images."""
    for first, last in _OUTLINE_CUTS:
        shrink = _resampling(_OUTLINE_SIDE, first, 1 - last, blur=1.6)
        for across in (shrink, shrink[::-1]):
            small = (shrink @ sketches.astype("f") @ across.T).reshape(len(sketches), -1)
            yield unit_rows(small - small.mean(1, keepdims=True))


@functools.cache
def _windows() -> np.ndarray:
    """Returns, for no crop of an axis and then for each, the matrix that gives its differences.

    Taken along both axes, they drop smooth light and straight borders, which other photos share.
    """
    crops = [_resampling(_DETAIL_SIDE, first, 1 - last, 0.7) for first in _CUTS for last in _CUTS]
    return np.diff(crops, axis=1)


def _resampling(side: int, start: float, stop: float, blur: float) -> np.ndarray:
    centres = (start + (np.arange(side) + 0.5) / side * (stop - start)) * _SKETCH_SIDE - 0.5
    weights = np.exp(
        -0.5 * ((np.arange(_SKETCH_SIDE) - centres[:, None]) / blur / (stop - start)) ** 2
    )
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
