"""Remembers which images a model was given, and what became of each, without keeping them."""

import collections
import enum
import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aspil_jax.data import near_copies
from aspil_jax.data.disk_images import DiskImages


class ImageHash:
    """64-bit hashes of an image's pixels at the model's size."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._state = hashlib.blake2b(pixels.tobytes(), digest_size=8)
        self.digest = int.from_bytes(self._state.digest())

    def with_name(self, class_name: str) -> int:
        state = self._state.copy()
        state.update(class_name.encode(errors="surrogatepass"))
        return int.from_bytes(state.digest())


def digests_of(images: np.ndarray) -> np.ndarray:
    """Returns each image's `ImageHash` digest, as uint64."""
    if isinstance(images, DiskImages) and not len(images.held):
        return images.file.digests[images.rows]
    return np.array([ImageHash(image).digest for image in images], np.uint64)


class Use(enum.IntEnum):
    UNRECORDED = 0  # it was trained on or held out, by an earlier release
    TRAINED = 1
    HELD_OUT = 2  # by the program's choice
    VALIDATION = 3  # the user set it apart
    REMOVED = 4  # by `forget FILE`
    FORGOTTEN = 5  # with its class
    IGNORED = 6  # a file, under this class, of an image whose own entry has another

    @property
    def is_live(self) -> bool:
        return self <= Use.VALIDATION


class Origin(NamedTuple):
    """What tells one image from others."""

    digest: int  # of all its pixels; until `learn` has seen it, its `ImageHash`
    key: int = 0  # of the pixels or features that a snapshot would keep, if that is known
    sketch: bytes = b""
    path: str = ""
    group: str = ""  # the shoot or patient, from a list


class Entry(NamedTuple):
    origin: Origin
    name: str | None  # of its class; None once that is gone
    use: Use
    original: int = 0  # the least digest among its near copies, if it has any

    def without_traces(self, use: Use) -> "Entry":
        return Entry(Origin(self.origin.digest), self.name, use)


class KnownImages(NamedTuple):
    """The entries by column. A snapshot stores again only the columns that edits change."""

    origins: Sequence[Origin] = ()
    labels: np.ndarray = np.zeros(0, np.int32)  # -1 for a class that is gone
    # Format 1 hashed the pixels together with the class's name, and did not record the class.
    named_digests: np.ndarray = np.zeros(0, np.uint64)
    hashed_names: tuple[tuple[str, int], ...] = ()  # those names, each with its label today
    uses: np.ndarray = np.zeros(0, np.uint8)
    originals: np.ndarray = np.zeros(0, np.uint64)

    @property
    def is_live(self) -> np.ndarray:
        return self.uses <= Use.VALIDATION

    def entries(self, class_names: Sequence[str]) -> list[Entry]:
        names, uses = [*class_names, None], list(Use)
        columns = (column.tolist() for column in (self.labels, self.uses, self.originals))
        return [
            Entry(origin, names[label], uses[use], original)
            for origin, label, use, original in zip(self.origins, *columns, strict=True)
        ]

    def with_entries(self, entries: Iterable[Entry], class_names: Sequence[str]) -> "KnownImages":
        label_of = {None: -1} | {name: label for label, name in enumerate(class_names)}
        origins, names, uses, originals = list(zip(*entries, strict=True)) or [()] * 4
        return self._replace(
            origins=origins,
            labels=np.array([label_of[name] for name in names], np.int32),
            uses=np.array(uses, np.uint8),
            originals=np.array(originals, np.uint64),
        )

    def with_copies_found(self, before: "KnownImages") -> "KnownImages":
        """Finds the near copies in each class whose images were not a class `before`."""
        unchanged = set(before._sketched().values())
        classes = {label for label, images in self._sketched().items() if images not in unchanged}
        digests = np.array([origin.digest for origin in self.origins], np.uint64)
        places = np.array([n for n, origin in enumerate(self.origins) if origin.sketch], int)
        places = places[np.argsort(digests[places], stable=True)]
        sketches = near_copies.as_array([self.origins[place].sketch for place in places])
        pairs = near_copies.alike_sketches(sketches, self.labels[places], classes)
        _, first, groups, sizes = np.unique_all(near_copies.connected(len(places), pairs))
        found = np.where(sizes[groups] > 1, digests[places[first[groups]]], 0)
        originals, is_new = self.originals.copy(), np.isin(self.labels[places], list(classes))
        originals[places[is_new]] = found[is_new]
        return self._replace(originals=originals)

    def _sketched(self) -> dict[int, frozenset[tuple[int, bytes, int]]]:
        """Returns each class's sketches with their originals, which a new entry has yet to get."""
        by_label = collections.defaultdict(list)
        columns = self.origins, self.labels.tolist(), self.originals.tolist()
        for origin, label, original in zip(*columns, strict=True):
            if origin.sketch:
                by_label[label].append((origin.digest, origin.sketch, original))
        return {label: frozenset(images) for label, images in by_label.items()}
