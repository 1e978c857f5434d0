"""CUB-200-2011, from the official folder or its archive, which is downloaded if need be."""

import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from aspil_jax.data.given_images import ImageBytes
from aspil_jax.data.images import Dataset
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import download
from aspil_jax.data.sources.published_splits import decode_splits
from aspil_jax.data.text_lists import lines_of, require_none_missing
from aspil_jax.errors import InputError, one_line

PUBLISHED = download.Published(
    "CUB-200-2011",
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1",
    1_150_585_339,
    "0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
    "CUB_200_2011 or its archive",
)

_FOLDER = "CUB_200_2011"
_LISTS = ("classes.txt", "images.txt", "image_class_labels.txt", "train_test_split.txt")

_Files = Mapping[str, Path | ImageBytes]  # by their paths inside the data set


def load(location: Path, reading: Reading, mirror: str = "") -> Dataset:
    source = _find(location, mirror)
    files = _archive_files(source) if source.is_file() else _folder_files(source)
    classes, paths, labels, is_train = (_table(files, name, source) for name in _LISTS)
    if not paths.keys() == labels.keys() == is_train.keys():
        raise InputError(f"In {source}, {', '.join(_LISTS[1:])} do not list the same images.")
    if set(labels.values()) != set(map(str, classes)) or set(is_train.values()) != {"0", "1"}:
        raise InputError(
            f"In {source}, {_LISTS[2]} must use the numbers of {_LISTS[0]}, and {_LISTS[3]} must "
            "use 0 and 1."
        )
    names = {image: f"images/{path}" for image, path in paths.items()}
    require_none_missing((name for name in names.values() if name not in files), source / _LISTS[1])
    label_of = {str(number): label for label, number in enumerate(classes)}
    train, test = (
        [
            (files[name], label_of[labels[image]])
            for image, name in names.items()
            if is_train[image] == mark
        ]
        for mark in "10"
    )
    decoded = decode_splits(source, reading, train, test)
    return Dataset(decoded[0], decoded[1], tuple(classes.values()))


def _find(location: Path, mirror: str) -> Path:
    if location.is_file():
        return location
    for folder in (location / _FOLDER / _FOLDER, location / _FOLDER, location):
        if (folder / "images.txt").is_file():
            return folder
    archives = tuple(f"{_FOLDER}.{suffix}" for suffix in ("tgz", "tar.gz", "tar"))
    return download.last_match(location, archives) or download.fetch(PUBLISHED, location, mirror)


def _folder_files(folder: Path) -> _Files:
    paths = [*(folder / name for name in _LISTS), *folder.glob("images/*/*")]
    return {p.relative_to(folder).as_posix(): p for p in paths if p.is_file()}


def _archive_files(archive: Path) -> _Files:
    try:
        with tarfile.open(archive) as members:
            contents = {
                member.name.removeprefix("./").rpartition(f"{_FOLDER}/")[2]: stream.read()
                for member in members
                if member.isfile() and (stream := members.extractfile(member))
            }
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(
            f"Cannot read CUB-200-2011 from {archive}: {one_line(error)}. Download it again, or "
            "set data.dir to another copy."
        ) from error
    return {name: ImageBytes(f"{archive / name}", content) for name, content in contents.items()}


def _table(files: _Files, name: str, source: Path) -> dict[int, str]:
    """Parses a file of "number value" lines into a dictionary that is sorted by number."""
    if name not in files:
        raise InputError(f"{source} lacks {name}. Extract or download CUB-200-2011 again.")
    table, file = {}, files[name]
    content = file.read_bytes() if isinstance(file, Path) else file.content
    for place, line in enumerate(lines_of(content, source / name), 1):
        match line.strip().split(maxsplit=1):
            case [number, value] if number.isdecimal() and int(number) not in table:
                table[int(number)] = value
            case [_, *_]:
                raise InputError(
                    f"{source / name}, line {place}: expected a new number, a space and a value."
                )
    return dict(sorted(table.items()))
