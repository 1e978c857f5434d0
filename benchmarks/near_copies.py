"""How many near copies `learn` finds by their sketches, and how many photos it takes for copies.

python -m benchmarks.near_copies DATA_DIR
"""

import argparse
import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from aspil_jax.data import near_copies
from aspil_jax.data.labelled import labelled


def _saved_again(photo: Image.Image) -> Image.Image:
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=60)
    return Image.open(jpeg)


def _cropped(first: float, last: float) -> Callable[[Image.Image], Image.Image]:
    shares = [first, first, 1 - last, 1 - last]
    return lambda photo: photo.crop(tuple(np.multiply(shares, photo.size * 2).round()))


_COPIES = {
    "saved again": _saved_again,
    "mirrored": ImageOps.mirror,
    "5% off each edge": _cropped(0.05, 0.05),
    "10% off each edge": _cropped(0.1, 0.1),
    "15% off two edges": _cropped(0.15, 0),
}


def _groups(photos: list[Image.Image], labels: np.ndarray) -> np.ndarray:
    sketches = near_copies.as_array([near_copies.sketch_of(np.asarray(one)) for one in photos])
    return near_copies.connected(
        len(labels), near_copies.alike_sketches(sketches, labels, {*labels})
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.near_copies", description=__doc__)
    parser.add_argument("data_dir")
    files, names = zip(*labelled(parser.parse_args().data_dir, None, (), "auto").train, strict=True)
    photos = [Image.open(str(file)).convert("RGB") for file in files]
    labels = np.unique_inverse(names).inverse_indices
    print(f"{len(photos):,} photos make {_groups(photos, labels).max() + 1:,} groups.")
    for name, copy in _COPIES.items():
        originals, copies = np.split(_groups([*photos, *map(copy, photos)], np.tile(labels, 2)), 2)
        print(f"{name}: {np.mean(originals == copies):.1%} found")


if __name__ == "__main__":
    main()
