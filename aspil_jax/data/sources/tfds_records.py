"""Reads an image classification set that tensorflow-datasets has prepared as `array_record`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from aspil_jax.data.decoded_cache import Content, cached, stamp_of
from aspil_jax.data.decoding import pixels_of
from aspil_jax.data.given_images import ImageBytes
from aspil_jax.data.images import Dataset
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources.published_splits import in_splits
from aspil_jax.errors import InputError, one_line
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
    """Returns the data set in `folder`. Its `test` is empty if no other split has labels."""
    stamp = stamp_of(sorted(folder.iterdir()))
    images, details = cached(folder, reading, stamp, lambda: _content(folder, reading))
    labels, names, scored_on = details
    records = [f"{split} record {n}" for split in labels for n in range(len(labels[split]))]
    train, test = in_splits(images, list(labels.values()), records)
    return Dataset(train, test, tuple(names), scored_on)


def _content(folder: Path, reading: Reading) -> Content:
    with _reading(folder):
        builder = tfds.builder_from_directory(folder)
        image, label = _image_and_label(builder.info)
        listed = (
            (name, _labelled(builder, name, image, label))
            for name in ("test", "validation", "val")
            if name in builder.info.splits
        )
        scored, test = next((pair for pair in listed if pair[1]), ("validation", []))
        splits = {"train": _labelled(builder, "train", image, label), scored: test}

    def sources() -> Iterator[ImageBytes]:
        with _reading(folder):
            for split, examples in splits.items():
                records = _undecoded(builder, split, image) if examples else []
                for number, (place, _) in enumerate(examples):
                    yield ImageBytes(f"{split} record {number}", records[place][image])

    labels = {split: [label for _, label in examples] for split, examples in splits.items()}
    names, count = builder.info.features[label].names, sum(map(len, labels.values()))
    details = labels, names, "test" if scored == "test" else "validation"
    return Content(count, pixels_of(sources(), count, reading), details)


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # TFDS raises many kinds, with no common base
        raise InputError(
            f"Cannot read the TFDS folder {folder} ({one_line(error)}). Move it away and prepare "
            "the set again, or set data.dir to another copy."
        ) from error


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


def _undecoded(builder: Any, split: str, image: str) -> Any:
    return builder.as_data_source(split, decoders={image: tfds.decode.SkipDecoding()})


def _labelled(builder: Any, split: str, image: str, label: str) -> list[tuple[int, int]]:
    """Returns the place and label of each record that has one. A withheld label is -1."""
    # TFDS shuffles its records. Where they have ids, those restore the published order, so that
    # every form of CIFAR-100 gives the same run.
    records = enumerate(_undecoded(builder, split, image))
    listed = sorted((record.get("id", 0), place, int(record[label])) for place, record in records)
    return [(place, label) for _, place, label in listed if label >= 0]
