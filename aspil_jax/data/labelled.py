"""Pairs a caller's images with their class names, however the two were given."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from aspil_jax.data.class_names import checked_class_name
from aspil_jax.data.folders import is_named_like_an_image
from aspil_jax.data.given_images import as_sources
from aspil_jax.data.image_lists import listed_splits
from aspil_jax.data.layouts import class_folders
from aspil_jax.data.list_columns import Chosen
from aspil_jax.data.splits import Splits
from aspil_jax.errors import InputError, as_path

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")


def labelled(
    images: Any,
    labels: Any,
    known: Collection[str],
    layout: str,
    path_column: str = "",
    label_column: str = "",
) -> Splits:
    """Returns the splits of a folder or a list, or else `images` with one of `labels` each."""
    if labels is None and isinstance(images, str | os.PathLike):
        path = as_path(images, "The data")
        if path.is_dir() and (path_column or label_column):
            raise InputError(f"{path} is a folder, which has no columns. Give the list itself.")
        if not path.is_file():
            return class_folders(path, known, layout)
        if path.suffix.lower() in _ARCHIVES:
            raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
        if path.suffix.lower() in _WORKBOOKS:
            raise InputError(
                f"{path} is not a text file. Save it as a UTF-8 CSV file, and give that."
            )
        if not is_named_like_an_image(path.name):
            return listed_splits(path, known, layout != "auto", Chosen(path_column, label_column))
    sources = as_sources(images)
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise InputError(
            "Give a list of labels with the images, or else a folder of classes or a CSV file."
        )
    values = list(labels)
    if not sources or len(values) != len(sources):
        raise InputError(
            f"Give a label for each image: {len(sources)} images, {len(values)} labels."
        )
    return Splits(list(zip(sources, map(checked_class_name, values), strict=True)))
