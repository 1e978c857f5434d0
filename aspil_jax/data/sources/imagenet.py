"""ImageNet-100 as PyCIL reads it, and ImageNet-R as LAMDA-PILOT does.

Both number their classes by folder name, so `data.order_seed` gives the toolboxes' class order.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

from aspil_jax.data.folders import Walk
from aspil_jax.data.images import Dataset
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources.published_splits import decode_splits
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import plural, some

# The first 100 of ImageNet's 1,000 sorted ids under NumPy's permutation with seed 1993. The ids and
# the counts are those of imagenet-sub/ in github.com/G-U-N/ECCV22-FOSTER, which PyCIL's authors
# give as their list in its issue 43.
_IDS = """
    n01514668 n01531178 n01537544 n01689811 n01729322 n01744401 n01774384 n01775062 n01806567
    n01882714 n01914609 n01984695 n01990800 n02002556 n02011460 n02033041 n02088094 n02091467
    n02094258 n02096177 n02101388 n02102318 n02105056 n02107574 n02107908 n02112137 n02112706
    n02115913 n02116738 n02120079 n02123597 n02128385 n02128757 n02168699 n02229544 n02279972
    n02280649 n02363005 n02526121 n02536864 n02640242 n02669723 n02749479 n02786058 n02814860
    n02840245 n02917067 n02948072 n02950826 n02951585 n02971356 n03000247 n03016953 n03017168
    n03075370 n03085013 n03089624 n03109150 n03141823 n03223299 n03250847 n03290653 n03485407
    n03527444 n03532672 n03657121 n03691459 n03697007 n03710193 n03759954 n03775071 n03785016
    n03884397 n03891332 n03942813 n03967562 n04026417 n04074963 n04152593 n04153751 n04266014
    n04355933 n04371430 n04399382 n04409515 n04428191 n04442312 n04525305 n04550184 n04591157
    n04599235 n04604644 n07614500 n07831146 n07892512 n09468604 n12267677 n12620546 n12768682
    n15075141
"""
CLASSES_OF_100 = tuple(_IDS.split())
_IMAGES_OF_100 = 128_856 + 5_000
_CLASSES_OF_R, _IMAGES_OF_R = 200, 30_000


def load_100(location: Path, reading: Reading) -> Dataset:
    """Reads the 100 classes from all of ImageNet, or from a folder that has only them."""
    splits = _splits(location, "imagenet100", "val")
    if not splits:
        raise InputError(
            f"{location} has no train/ and val/, and ImageNet has no open download. Set "
            "--config.data.dir to a folder that has both, each with class folders such as "
            f"{CLASSES_OF_100[0]}."
        )
    for split in splits:
        if missing := [name for name in CLASSES_OF_100 if not (split / name).is_dir()]:
            raise InputError(
                f"{split} lacks {plural(len(missing), 'class folder')} of PyCIL's ImageNet-100: "
                f"{some(missing)}. Sort its images into class folders if they lie loose. For "
                "another choice of 100 classes, set --config.data.name=folders."
            )
    return _dataset(splits, CLASSES_OF_100, _IMAGES_OF_100, reading)


def load_r(location: Path, reading: Reading) -> Dataset:
    splits = _splits(location, "imagenet-r", "test")
    if not splits:
        raise InputError(
            f"{location} has no train/ and test/. The official ImageNet-R has no split, so set "
            "--config.data.dir to the divided copy that the README of "
            "github.com/sun-hailong/LAMDA-PILOT links to. For a split of your own, set "
            "--config.data.name=folders."
        )
    train, test = ([folder.name for folder in Walk().entries(split).folders] for split in splits)
    if train != test or len(train) != _CLASSES_OF_R:
        raise InputError(
            f"ImageNet-R has the same {_CLASSES_OF_R} class folders in both splits, but "
            f"{splits[0]} has {len(train)}, of which {len(set(train) & set(test))} are among the "
            f"{len(test)} of {splits[1]}. Extract it again."
        )
    return _dataset(splits, train, _IMAGES_OF_R, reading)


def _splits(location: Path, set_folder: str, scored: str) -> list[Path]:
    """Returns the training and the scored folder, or nothing if either is missing."""
    pairs = ([root / "train", root / scored] for root in (location / set_folder, location))
    return next((pair for pair in pairs if all(map(Path.is_dir, pair))), [])


def _dataset(splits: list[Path], names: Sequence[str], images: int, reading: Reading) -> Dataset:
    walk, root = Walk(), splits[0].parent
    listed = [
        [(file, label) for label, name in enumerate(names) for file in walk.images(split / name)]
        for split in splits
    ]
    walk.report()
    if (found := sum(map(len, listed))) != images:
        warnings.warn(
            f"These classes have {found:,} images in {root}, and {images:,} in the published set, "
            "so the results do not compare with published ones.",
            stacklevel=2,
        )
    train, test = decode_splits(root, reading, *listed)
    return Dataset(train, test, tuple(names))
