"""Completes the entries of images that an experiment or an earlier release recorded.

Those knew an image only by its pixels at the model's size, and kept no sketch or path of it.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from aspil_jax.data.images import LabelledImages, keys_of, same_images
from aspil_jax.data.known_images import Entry, Origin, Use
from aspil_jax.photos.given import Given, Values, by_digest
from aspil_jax.storage.snapshots import HeadSnapshot, TaskSnapshot


def recognising(snapshot: TaskSnapshot, given: Sequence[Given], values: Values) -> TaskSnapshot:
    """Returns the snapshot with a whole entry for each of the `given` images that it knows."""
    assert snapshot.held_out_set
    known, names = snapshot.known, snapshot.class_names
    recorded, named = known.entries(names), set(known.named_digests.tolist())
    entries = list(recorded)
    whole, partial = set(), collections.defaultdict(list)
    for place, entry in enumerate(entries):
        if entry.origin.sketch:
            whole.add(entry.origin.digest)
        else:
            partial[entry.origin.digest].append(place)
    seen: dict[int, Given] = {}
    for digest, (one, *_) in by_digest(given).items():
        places = [] if digest in whole else partial.pop(one.at_model_size.digest, [])
        for name, label in known.hashed_names:
            if (named_digest := one.at_model_size.with_name(name)) in named:
                named.remove(named_digest)
                if names[label] not in [entries[place].name for place in places]:
                    places.append(len(entries))
                    entries.append(Entry(Origin(digest), names[label], Use.UNRECORDED))
        for place in places:
            origin, _, use, _ = entries[place]
            origin = one.filed.origin._replace(key=origin.key) if use.is_live else Origin(digest)
            entries[place] = entries[place]._replace(origin=origin)
            seen |= {place: one} if use.is_live and not origin.key else {}
    if not seen and entries == recorded:
        return snapshot
    by_label, label_of = collections.defaultdict(list), {name: n for n, name in enumerate(names)}
    for place, image in zip(seen, values.of(list(seen.values())), strict=True):
        by_label[label_of[str(entries[place].name)]].append((place, image))
    lost = set()
    for label, pairs in by_label.items():
        places, images = zip(*pairs, strict=True)
        trained, held = (
            _keys_among(np.array(images), kept.of_classes(label, label + 1))
            for kept in (snapshot.memory, snapshot.held_out_set.held_out)
        )
        for place, fresh_key, as_trained, as_held in zip(
            places, keys_of(np.array(images)).tolist(), trained, held, strict=True
        ):
            use = Use.TRAINED if as_trained else Use.HELD_OUT if as_held else Use.UNRECORDED
            if isinstance(snapshot, HeadSnapshot):  # it keeps all that it has learned
                use = Use.TRAINED if as_trained else Use.VALIDATION
                lost |= set() if as_trained or as_held else {place}
            origin = entries[place].origin._replace(key=as_trained or as_held or fresh_key)
            entries[place] = entries[place]._replace(origin=origin, use=use)
    known = known._replace(named_digests=np.array(sorted(named), np.uint64))
    known = known.with_entries((e for place, e in enumerate(entries) if place not in lost), names)
    return dataclasses.replace(snapshot, held_out_set=snapshot.held_out_set._replace(known=known))


def _keys_among(images: np.ndarray, kept: LabelledImages) -> list[int]:
    """Returns the key under which each image is kept, or 0."""
    keys = keys_of(kept.images)
    if images.dtype == np.uint8:
        return np.where(np.isin(wanted := keys_of(images), keys), wanted, 0).tolist()
    return np.append(keys, np.uint64(0))[same_images(images, kept.images)].tolist()
