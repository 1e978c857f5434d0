"""Finds copies of one image: under two classes, in two splits, or within a class."""

import collections
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import unit_rows
from aspil_jax.system.terminal import bulleted, plural

_MOST_NAMED = 100
_COPY_CORRELATION = 0.997  # a photo that was resized or saved again stays above this
_COMPARED_SIDE = 32
_NEIGHBOURS = 4096
_LEFT_OUT = (
    "Such an image is not scored, and one under two classes is learned only if a class has no "
    "other."
)


class Placed(NamedTuple):
    """Where an image was given."""

    digest: int
    class_name: str
    split: int
    path: str


def warn_of_misplaced_copies(images: Iterable[Placed], consequence: str = _LEFT_OUT) -> None:
    """Names each image that is under two classes or in two splits. `consequence` is a sentence."""
    copies = collections.defaultdict(list)
    for image in images:
        copies[image.digest].append(image)
    for field, where in (("class_name", "under two classes"), ("split", "in two splits")):
        found = [same for same in copies.values() if len({getattr(one, field) for one in same}) > 1]
        if found:
            lines = [" = ".join(one.path for one in same) for same in found[:_MOST_NAMED]]
            lines += [f"and {len(found) - _MOST_NAMED:,} more"] * (len(found) > _MOST_NAMED)
            message = f"Found {plural(len(found), 'image')} {where}. {consequence}{bulleted(lines)}"
            warnings.warn(message, stacklevel=2)
        for same in found:
            del copies[same[0].digest]


def under_two_classes(images: Iterable[Placed]) -> set[int]:
    """Returns the digests of the images that are given under more than one class."""
    counts = collections.Counter(digest for digest, _ in {image[:2] for image in images})
    return {digest for digest, count in counts.items() if count > 1}


def first_copies(images: np.ndarray) -> np.ndarray:
    """Returns, for each of one class's images, the index of its first copy.

    Exact copies must be next to each other. Near copies are sought among the images before.
    """
    step = -(-max(images.shape[1:3]) // _COMPARED_SIDE)
    small = np.stack([image[::step, ::step].flatten() for image in images])  # they may be on disk
    first = np.arange(len(images))
    for start in range(0, len(images), _NEIGHBOURS):
        before = max(0, start - _NEIGHBOURS)
        rows = small[before : start + _NEIGHBOURS].astype(np.float32)
        by_colour = rows.reshape(len(rows), -1, 3)  # or all pictures of one hue would match
        by_colour -= by_colour.mean(1, keepdims=True)
        rows = unit_rows(rows)
        for place, alike in enumerate(rows[start - before :] @ rows.T >= _COPY_CORRELATION, start):
            if place and np.array_equal(images[place], images[place - 1]):
                first[place] = first[place - 1]
            elif alike[: place - before].any():
                first[place] = first[before + alike.argmax()]
    return first
