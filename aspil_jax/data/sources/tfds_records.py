"""Reads an image classification set that tensorflow-datasets has prepared as `array_record`."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from aspil_jax.data.decoding import decode_splits
from aspil_jax.data.given_images import ImageBytes
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.pixels import Reading
from aspil_jax.errors import InputError, one_line
from aspil_jax.system.atomic import replacing
from aspil_jax.system.runtime import cache_folder
from aspil_jax.system.terminal import bulleted


def find(data_dir: Path, name: str) -> Path:
    """Returns the folder of the newest prepared version of `name`: set[/config][:version]."""
    records = (data_dir / name.replace(":", "/")).glob("**/*.array_record*")
    versions = {file.parent for file in records if tfds.core.Version.is_valid(file.parent.name)}
    if not name or not versions:
        raise InputError(
            f"{data_dir} holds no TFDS set {name!r} in array_record form. Set data.dir to the TFDS "
            "data folder, or prepare the set with `tfds build NAME --data_dir=DIR "
            "--file_format=array_record`, which needs TensorFlow."
        )
    if len(configs := sorted({version.parent for version in versions})) > 1:
        names = (f"tfds:{config.relative_to(data_dir).as_posix()}" for config in configs)
        raise InputError(f"Set data.name to one of the configs of {name}.{bulleted(names)}")
    return max(versions, key=lambda version: tfds.core.Version(version.name))


def read(folder: Path, reading: Reading) -> Dataset:
    """Returns the data set in `folder`, and caches its arrays because decoding is slow.

    Its `test` is empty if no test or validation split has labels.
    """
    stamps = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in folder.iterdir()]
    key = hashlib.sha256(repr((reading, sorted(stamps))).encode()).hexdigest()
    cached = cache_folder() / f"tfds-{key}"
    if not cached.exists():
        dataset = _decode(folder, reading)
        with contextlib.suppress(OSError):  # a read-only home only costs time
            cached.parent.mkdir(parents=True, exist_ok=True)
            with replacing(cached) as draft, draft.open("wb") as file:
                np.savez(file, *dataset.train, *dataset.test, *dataset[2:])
        return dataset
    with np.load(cached) as file:
        *arrays, names, scored_on = file.values()
    train, test = LabelledImages(*arrays[:2]), LabelledImages(*arrays[2:])
    return Dataset(train, test, tuple(names.tolist()), scored_on.item())


def _decode(folder: Path, reading: Reading) -> Dataset:
    try:
        builder = tfds.builder_from_directory(folder)
        image, label = _image_and_label(builder.info)
        train = _labelled(builder, "train", image, label)
        held_out = (
            (name, examples)
            for name in ("test", "validation", "val")
            if name in builder.info.splits and (examples := _labelled(builder, name, image, label))
        )
        split, test = next(held_out, ("validation", []))
    except InputError:
        raise
    except Exception as error:  # TFDS raises many kinds, with no common base
        raise InputError(
            f"Cannot read the TFDS folder {folder} ({one_line(error)}). Move it away and prepare "
            "the set again, or set data.dir to another copy."
        ) from error
    names = tuple(builder.info.features[label].names)
    scored_on = "test" if split == "test" else "validation"
    decoded = decode_splits(reading, train, test)
    return Dataset(decoded[0], decoded[1], names, scored_on)


def _image_and_label(info: Any) -> tuple[str, str]:
    kinds = (tfds.features.Image, tfds.features.ClassLabel)
    for image, label, *_ in filter(None, (info.supervised_keys, ("image", "label"))):
        features = [info.features[key] for key in (image, label) if key in list(info.features)]
        if len(features) == 2 and all(map(isinstance, features, kinds)):
            return image, label
    raise InputError(
        f"{info.name} is not an image classification set: it has no image with one class label. "
        f"Its features are {', '.join(info.features)}."
    )


def _labelled(builder: Any, split: str, image: str, label: str) -> list[tuple[ImageBytes, int]]:
    undecoded = builder.as_data_source(split, decoders={image: tfds.decode.SkipDecoding()})
    # TFDS shuffles its records. Where they have ids, those restore the published order, so that
    # every form of CIFAR-100 gives the same run.
    records = sorted(undecoded, key=lambda record: record.get("id", 0))
    return [
        (ImageBytes(f"{split} record {number}", record[image]), int(record[label]))
        for number, record in enumerate(records)
        if record[label] >= 0  # a withheld label is -1
    ]
