"""miniImageNet, from class folders or from `images/` with CSV lists."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from aspil_jax.data import folders
from aspil_jax.data.image_lists import listed_images
from aspil_jax.data.images import Dataset
from aspil_jax.data.layouts import class_folders
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources.published_splits import decode_splits
from aspil_jax.data.text_lists import require_none_missing
from aspil_jax.errors import InputError

# Each part's usual names. After the first, they are in order of preference for scoring.
_PARTS = {"train": "train(ing)?", "test": "test(ing)?", "val": "val(id|idation)?"}
_TEST_SHARE = 1 / 6  # 100 of a class's 600


def load(location: Path, reading: Reading) -> Dataset:
    """Reads the data set. Classes are numbered in order of name, which is usually a WordNet id."""
    root = _innermost(location)
    parts = _listed_parts(root) or _folder_parts(root)
    classes = [{name for _, name in files} for files in parts.values()]
    names = sorted(set().union(*classes))
    label_of = {name: label for label, name in enumerate(names)}

    def in_order(files: folders.ClassFiles) -> list[tuple[Path, int]]:
        labelled = [(file, label_of[name]) for file, name in files]
        return sorted(labelled, key=lambda pair: (pair[1], pair[0].name))

    if sum(map(len, classes)) == len(names):  # few-shot parts divide the classes, not the images
        merged = in_order([pair for files in parts.values() for pair in files])
        (everything,) = decode_splits(root, reading, merged)
        held = np.floor(_TEST_SHARE * np.bincount(everything.labels))
        return Dataset(*everything.without_last(held), tuple(names))
    if "train" not in parts or any(len(part) < len(names) for part in classes):
        sizes = ", ".join(f"{n} has {len(part)}" for n, part in zip(parts, classes, strict=True))
        raise InputError(
            f"The parts of {root} share only some of their {len(names)} classes ({sizes}). Give "
            "train and test the same classes, or else no class in common."
        )
    scored = list(parts)[1]
    train, test = decode_splits(root, reading, in_order(parts["train"]), in_order(parts[scored]))
    return Dataset(train, test, tuple(names), "test" if scored == "test" else "validation")


def _innermost(folder: Path) -> Path:
    """Descends into any folders named like miniImageNet, since unpacking often nests two."""
    nested = [path for path in folder.glob("*/") if re.fullmatch("(?i)mini.?imagenet", path.name)]
    return _innermost(min(nested)) if nested else folder


def _named_parts(folder: Path, suffix: str = "") -> dict[str, Path]:
    entries, found = sorted(folder.glob("*" if suffix else "*/")), {}
    for part, pattern in _PARTS.items():
        match [path for path in entries if re.fullmatch(pattern + suffix, path.name.lower())]:
            case [only]:
                found[part] = only
            case [one, other, *_]:
                raise InputError(f"{folder} has both {one.name} and {other.name}. Keep one.")
    return found


def _folder_parts(root: Path) -> dict[str, folders.ClassFiles]:
    present = _named_parts(root)
    whole = root / "images" if (root / "images").is_dir() else root
    try:
        return {
            part: [(Path(str(file)), name) for file, name in class_folders(folder).train]
            for part, folder in (present or {"train": whole}).items()
        }
    except InputError as error:
        raise InputError(
            f"Found no usable miniImageNet in {root}, and it has no official download. Set "
            "--config.data.dir to a folder of class folders, to one with train/ and test/, or to "
            f"one with images/ beside train.csv, val.csv and test.csv.\n{error}"
        ) from error


def _listed_parts(root: Path) -> dict[str, folders.ClassFiles]:
    lists = _named_parts(root, r"\.csv") or _named_parts(root / "split", r"\.csv")
    parts = {part: _listed_files(file, root / "images") for part, file in lists.items()}
    for file, count in Counter(f for files in parts.values() for f, _ in files).most_common(1):
        if count > 1:
            raise InputError(f"The lists in {root} name {file.name} {count} times. Keep one.")
    return parts


def _listed_files(table: Path, images: Path) -> folders.ClassFiles:
    files = [(row.file, row.class_name) for row in listed_images(table, images)]
    require_none_missing((file for file, _ in files if not file.is_file()), table)
    return files
