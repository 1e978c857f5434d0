"""Downloads through tensorflow-datasets, without TensorFlow."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from PIL import Image

from aspil_jax.data.images import LabelledImages
from aspil_jax.data.sources import cifar100_files
from aspil_jax.data.sources.download import Published


def _checksums(published: Published) -> dict[str, Any]:
    size = tfds.core.utils.Size(published.size)
    return {published.url: tfds.download.checksums.UrlInfo(size, published.sha256, filename=None)}


class AspilCifar100(tfds.core.GeneratorBasedBuilder):
    """Stands in for the stock builder, which needs TensorFlow to extract and encode."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, published: Published, data_dir: Path) -> None:
        self._published = published
        super().__init__(data_dir=data_dir, file_format="array_record")

    @property
    def url_infos(self) -> dict[str, Any]:
        return _checksums(self._published)

    def _info(self) -> Any:
        features = {
            "id": tfds.features.Text(),
            "image": tfds.features.Image(shape=(32, 32, 3)),
            "label": tfds.features.ClassLabel(num_classes=100),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        dataset = cifar100_files.read(Path(dl_manager.download(self._published.url)))
        self.info.features["label"].names = list(dataset.class_names)
        return {
            name: self._generate_examples(name, getattr(dataset, name))
            for name in ("train", "test")
        }

    def _generate_examples(self, name: str, split: LabelledImages) -> Iterator[tuple[int, Any]]:
        for index, (pixels, label) in enumerate(zip(*split, strict=True)):
            png = io.BytesIO()
            Image.fromarray(pixels).save(png, "png")
            yield index, {"id": f"{name}_{index:05d}", "image": png.getvalue(), "label": int(label)}


def cifar100_records(published: Published, data_dir: Path) -> Path:
    """Downloads and prepares the data set, and returns the folder of its records."""
    builder = AspilCifar100(published, data_dir)
    options = tfds.download.DownloadConfig(try_download_gcs=False, force_checksums_validation=True)
    with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
        builder.download_and_prepare(download_config=options)
    return Path(builder.data_dir)


def archive(published: Published, file: Path) -> Path:
    """Downloads and checks the archive, and only then gives it the name `file`."""
    if not file.exists():  # another run may have downloaded it while this one waited
        manager = tfds.download.DownloadManager(
            download_dir=file.parent / "downloads",
            url_infos=_checksums(published),
            force_checksums_validation=True,
        )
        with contextlib.redirect_stdout(sys.stderr):
            Path(manager.download(published.url)).replace(file)
    return file
