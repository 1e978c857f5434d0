"""Finds CIFAR-100 in `data.dir`, in whatever form the user has it, or downloads it there."""

from pathlib import Path

from aspil_jax.data.images import Dataset
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import cifar100_files, download
from aspil_jax.data.sources.optional_tfds import tfds_records

PUBLISHED = download.Published(
    "CIFAR-100",
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    168_513_733,
    "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
    "cifar-100-binary, cifar-100-python, either archive, a TFDS array_record folder",
)

_READING = Reading((32, 32, 3))
_FOLDERS = (".", "cifar-100-binary", "cifar-100-python")
_FILE_SETS = (cifar100_files.BINARY_FILES, cifar100_files.PICKLED_FILES)
_ARCHIVES = ("cifar-100-*.tar.gz", "cifar-100-*.tgz", "cifar-100-*.tar")
# A TFDS data set's version folder, its own folder, and the data folder that holds that.
_RECORDS = tuple(
    f"{up}*cifar100-train.array_record*" for up in ("", "[0-9]*/", "*cifar100/[0-9]*/")
)


def load(location: Path, mirror: str = "") -> Dataset:
    if location.is_file():
        return cifar100_files.read(location)
    present = [
        (location / name, [(location / name / file).is_file() for file in file_set])
        for name in _FOLDERS
        for file_set in _FILE_SETS
    ]
    for folder, files in present:
        if all(files):
            return cifar100_files.read(folder)
    if archive := download.last_match(location, _ARCHIVES):
        return cifar100_files.read(archive)
    if records := download.last_match(location, _RECORDS):
        return tfds_records().read(records.parent, _READING)
    for folder, files in reversed(present):
        if any(files):  # only a partial copy exists, so let `read` name the missing files
            return cifar100_files.read(folder)
    return cifar100_files.read(download.fetch(PUBLISHED, location, mirror))
