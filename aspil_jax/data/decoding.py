"""Decodes images a batch at a time, and says what looks wrong with them."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from PIL import UnidentifiedImageError

from aspil_jax.data.given_images import Source, name_of
from aspil_jax.data.pixels import Decoded, Reading, UnstatedDepthError, decode
from aspil_jax.errors import InputError, one_line
from aspil_jax.system.terminal import bulleted, note, plural, progress_bar

Tag = TypeVar("Tag")

MAX_BYTES = 4_000_000_000  # of pixels in one `learn`, which holds several copies of them

_BATCH = 128
_THREADS = 4
_MANY = 0.2  # as a share of the images


class DecodedBatch(NamedTuple, Generic[Tag]):
    pixels: np.ndarray  # uint8 [count, height, width, 3]
    tags: list[Tag]
    digests: list[int]  # of each whole picture; see `Decoded`


def require_room(count: int, shape: tuple[int, ...], advice: str) -> None:
    """Raises unless `count` images of `shape` fit in `MAX_BYTES`. `advice` says what to do."""
    if count * math.prod(shape) > MAX_BYTES:
        raise InputError(
            f"{count:,} images of {shape[1]}x{shape[0]} pixels take over {MAX_BYTES / 1e9:g} GB. "
            f"{advice} a smaller data.image_size."
        )


def with_progress(items: Sequence[Tag]) -> Iterator[Tag]:
    with progress_bar("reading images", len(items)) as bar:
        for item in items:
            yield item
            bar.update()


def pixels_of(sources: Iterable[Source], count: int, reading: Reading) -> Iterator[np.ndarray]:
    """Yields the images in batches. At the end, it raises if any was unreadable."""
    decoder = Decoder(reading)
    with progress_bar("reading images", count) as bar:
        for batch in decoder.batches((source, None) for source in sources):
            yield batch.pixels
            bar.update(len(batch.pixels))
    decoder.report()
    decoder.warn_of_crops()


class Decoder:
    """Decodes a batch at a time, and collects the files that it cannot read."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._problems: list[str] = []
        self._seeming_depths: set[int] = set()
        self._count = self._mostly_cropped = 0

    def batches(self, items: Iterable[tuple[Source, Tag]]) -> Iterator[DecodedBatch[Tag]]:
        """Yields the readable images in order, with their tags."""
        remaining = enumerate(items)
        with ThreadPoolExecutor(_THREADS) as pool:
            while batch := list(itertools.islice(remaining, _BATCH)):
                started = [(pool.submit(self._decode, one, n), tag) for n, (one, tag) in batch]
                attempts = [(future.result(), tag) for future, tag in started]
                self._problems += [one for one, _ in attempts if isinstance(one, str)]
                if read := [one for one, _ in attempts if isinstance(one, Decoded)]:
                    self._count += len(read)
                    self._mostly_cropped += sum(one.kept_share < 0.5 for one in read)
                    yield DecodedBatch(
                        np.stack([one.pixels for one in read]),
                        [tag for one, tag in attempts if isinstance(one, Decoded)],
                        [one.digest for one in read],
                    )

    def report(self, skip_unreadable: bool | None = None) -> None:
        """Lists the unreadable files: in a note if `skip_unreadable`, and otherwise in an error.

        Pass None if the caller has no --skip_unreadable flag for the error to suggest.
        """
        if not self._problems:
            return
        images, problems = plural(len(self._problems), "image"), bulleted(self._problems)
        if self._seeming_depths:
            problems += (
                f"\nThose 16-bit files seem to hold {max(self._seeming_depths)}-bit values. Teach "
                f"the model with --config.data.bit_depth={max(self._seeming_depths)}, or with 16 "
                "if they look as they should. If others use all 16 bits, rescale these."
            )
        if not skip_unreadable:
            way_out = "" if skip_unreadable is None else ", or pass --skip_unreadable"
            raise InputError(f"Cannot read {images}. Fix or remove each{way_out}.{problems}")
        note(f"Skipped {images} that cannot be read:{problems}")

    def warn_of_crops(self) -> None:
        if self._mostly_cropped >= max(1, _MANY * self._count):
            warnings.warn(
                f"The centre crop drops over half of {self._mostly_cropped:,} of the "
                f"{self._count:,} images. To keep all of each, start a new model with "
                "--config.data.fit=pad or stretch.",
                stacklevel=2,
            )

    def _decode(self, source: Source, place: int) -> Decoded | str:
        """Returns the pixels, or a message that says why they cannot be read."""
        try:
            return decode(source, self._reading)
        except UnstatedDepthError as error:
            self._seeming_depths.add(error.bits)
            reason = str(error)
        except (UnidentifiedImageError, SyntaxError):
            reason = "damaged, or in a format that must first be converted to JPEG or PNG"
        except Exception as error:  # the decoders raise many kinds on a damaged file
            reason = getattr(error, "strerror", None) or one_line(error)
        return f"{name_of(source, place)}: {reason}"
