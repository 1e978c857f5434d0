"""Reads CIFAR-100 as its authors publish it: binary or pickled, extracted or not."""

import io
import pickle
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.errors import InputError, one_line

BINARY_FILES = ("train.bin", "test.bin", "fine_label_names.txt")
PICKLED_FILES = ("train", "test", "meta")

_RECORD_BYTES = 2 + 3 * 32 * 32  # coarse label, fine label, then the three colour planes
_CLASSES = 100

# What a pickled NumPy array names, under NumPy 1 and 2 and any pickle protocol.
_ARRAY_PARTS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


class _ArraysOnly(pickle.Unpickler):
    """Builds plain data and NumPy arrays, and refuses every other name in the pickle."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, which was refused")
        return super().find_class(module, name)


def read(source: Path) -> Dataset:
    """Reads the data set from an archive, or from the folder that the archive extracts to."""
    try:
        files = _archive_files(source) if source.is_file() else _folder_files(source)
        file_set = max(BINARY_FILES, PICKLED_FILES, key=lambda names: len(files.keys() & names))
        if missing := [name for name in file_set if name not in files]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        return _checked(_parse_binary(files) if file_set == BINARY_FILES else _parse_pickled(files))
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        tarfile.TarError,
        zlib.error,
        pickle.UnpicklingError,
    ) as error:
        raise InputError(
            f"Cannot read CIFAR-100 from {source}: {one_line(error)}. Download it again, or set "
            "data.dir to another copy."
        ) from error


def _folder_files(folder: Path) -> dict[str, bytes]:
    paths = [folder / name for name in BINARY_FILES + PICKLED_FILES]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def _archive_files(archive: Path) -> dict[str, bytes]:
    files = {}
    with tarfile.open(archive) as members:
        for member in members:
            name = PurePosixPath(member.name).name
            if name in BINARY_FILES + PICKLED_FILES and (stream := members.extractfile(member)):
                files[name] = stream.read()
    return files


def _from_planes(planes: np.ndarray, labels: Any) -> LabelledImages:
    images = np.asarray(planes, np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return LabelledImages(np.ascontiguousarray(images), np.asarray(labels, np.int32))


def _parse_binary(files: Mapping[str, bytes]) -> Dataset:
    def split(name: str) -> LabelledImages:
        if len(files[name]) % _RECORD_BYTES:
            raise ValueError(f"{name} is cut short")
        records = np.frombuffer(files[name], np.uint8).reshape(-1, _RECORD_BYTES)
        return _from_planes(records[:, 2:], records[:, 1])

    names = files["fine_label_names.txt"].decode("utf-8-sig").split()
    return Dataset(split("train.bin"), split("test.bin"), tuple(names))


def _parse_pickled(files: Mapping[str, bytes]) -> Dataset:
    # The published files are Python 2 pickles, whose byte strings only latin-1 keeps whole.
    train, test, meta = (
        _ArraysOnly(io.BytesIO(files[name]), encoding="latin1").load() for name in PICKLED_FILES
    )
    return Dataset(
        _from_planes(train["data"], train["fine_labels"]),
        _from_planes(test["data"], test["fine_labels"]),
        tuple(meta["fine_label_names"]),
    )


def _checked(dataset: Dataset) -> Dataset:
    if len(dataset.class_names) != _CLASSES:
        raise ValueError(f"it names {len(dataset.class_names)} classes, not {_CLASSES}")
    for name, split in (("train", dataset.train), ("test", dataset.test)):
        if len(split.images) != len(split.labels) or set(split.labels) != set(range(_CLASSES)):
            raise ValueError(f"its {name} labels do not match its images and classes")
    return dataset
