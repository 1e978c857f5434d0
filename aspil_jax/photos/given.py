"""The images of one call, and their pixels or features when those are needed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aspil_jax.data.decoding import Decoder, require_room
from aspil_jax.data.filed_images import Filed, decoded
from aspil_jax.data.known_images import ImageHash, KnownImages
from aspil_jax.data.near_copies import sketch_of
from aspil_jax.data.pixels import Reading
from aspil_jax.data.splits import Splits
from aspil_jax.inference.encoding import IMAGES_AT_A_TIME, Encoding
from aspil_jax.system.terminal import progress_bar

_MOST_HELD_BYTES = 400_000_000  # of pixels; the images beyond that are decoded twice


class Given(NamedTuple):
    filed: Filed
    at_model_size: ImageHash
    pixels: np.ndarray | None


def read(
    splits: Splits, reading: Reading, skip_unreadable: bool | None, known: KnownImages
) -> list[Given]:
    """Decodes every image before any is encoded, so that bad input stops a call early."""
    digests, room, given = {origin.digest for origin in known.origins}, _MOST_HELD_BYTES, []
    for filed, pixels in decoded(splits, reading, skip_unreadable):
        is_held = filed.origin.digest not in digests and (room := room - pixels.nbytes) >= 0
        given.append(Given(filed, ImageHash(pixels), pixels.copy() if is_held else None))
    return given


def read_again(given: Sequence[Given], reading: Reading) -> list[Given]:
    """Returns those of the images that can be read under other settings, as they then come out."""
    return [
        Given(
            filed._replace(origin=filed.origin._replace(sketch=sketch_of(pixels))),
            ImageHash(pixels),
            None,
        )
        for batch in Decoder(reading).batches((one.filed.source, one.filed) for one in given)
        for pixels, filed in zip(batch.pixels, batch.tags, strict=True)
    ]


class Values(NamedTuple):
    """Gives images in the form that a snapshot keeps: pixels, or an encoder's features."""

    reading: Reading
    encoding: Encoding | None

    def of(self, given: Sequence[Given]) -> np.ndarray:
        if not self.encoding:
            advice = "Divide them into parts, or start a model with"
            require_room(len(given), self.reading.shape, advice)
            return self._pixels(given)
        parts = [self.encoding.cached(self._pixels([]))]
        with progress_bar("encoding images", len(given)) as bar:
            for start in range(0, len(given), IMAGES_AT_A_TIME):
                part = given[start : start + IMAGES_AT_A_TIME]
                parts.append(self.encoding.cached(self._pixels(part)))
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    def _pixels(self, given: Sequence[Given]) -> np.ndarray:
        pixels, decoder = np.empty((len(given), *self.reading.shape), "B"), Decoder(self.reading)
        missing = []
        for place, one in enumerate(given):
            if one.pixels is None:
                missing.append((one.filed.source, place))
            else:
                pixels[place] = one.pixels
        for batch in decoder.batches(missing):
            pixels[batch.tags] = batch.pixels
        decoder.report()
        return pixels


def by_digest(given: Iterable[Given]) -> dict[int, list[Given]]:
    copies: dict[int, list[Given]] = {}
    for one in given:
        copies.setdefault(one.filed.origin.digest, []).append(one)
    return copies
