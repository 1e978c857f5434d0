"""Finds the image files in a user's folders. Nothing here opens an image."""

import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note, plural

MAX_IMAGES = 1_000_000

_READABLE = "jpg jpeg jpe jfif png webp bmp tif tiff gif avif"
# These count as images too, so that they are reported and not passed over in silence.
_UNREADABLE = "heic heif hif jxl jp2 ppm pgm psd svg dng cr2 cr3 nef arw orf raf rw2"
_IMAGE_SUFFIXES = {f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split()}
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_TRAINING_FOLDERS = ("train", "training")
_SCORING_FOLDERS = ("val", "valid", "validation", "dev", "eval", "test", "testing")  # by preference

ClassFiles = list[tuple[Path, str]]  # each file, with its class's name


class Splits(NamedTuple):
    train: ClassFiles
    held_out: ClassFiles  # empty unless the folder sets some apart
    scored_on: str = "validation"


def class_name(label: object) -> str:
    """Returns `label` as text with composed accents, since macOS writes them decomposed."""
    return unicodedata.normalize("NFC", str(label))


def images_under(paths: Iterable[Path]) -> Iterator[Path]:
    """Yields each path that is a file, and the images under each folder, listing them lazily."""
    walk = _Walk()
    for path in paths:
        yield from walk.images(path) if path.is_dir() else [path]
    walk.report()


def class_folders(root: Path) -> Splits:
    """Lists the images in `root/<class>/`, or in `root/train/<class>/` and `val/` or `test/`."""
    walk = _Walk()
    loose, folders = walk.entries(root)
    named = {folder.name.lower(): folder for folder in folders}
    train = next((named[name] for name in _TRAINING_FOLDERS if name in named), None)
    scoring = [named[name] for name in _SCORING_FOLDERS if name in named]
    # "train" may also be a class, beside "bus" and "tram".
    if train and (scoring or (len(folders) == 1 and _has_folders(train))):
        chosen = next(filter(_has_folders, scoring), None)
        if unused := [path.name for path in loose + folders if path not in (train, chosen)]:
            note(f"Not using these in {root}: {', '.join(unused)}.")
        splits = Splits(
            walk.classes(train, *walk.entries(train)),
            walk.classes(chosen, *walk.entries(chosen), may_be_empty=True) if chosen else [],
            "test" if chosen and chosen.name.lower().startswith("test") else "validation",
        )
    else:
        splits = Splits(walk.classes(root, loose, folders), [])
        if len(folders) == 1 and all(file.parent != folders[0] for file, _ in splits.train):
            note(
                f"warning: all of {folders[0]} counts as one class. If the folders inside it are "
                "the classes, give that folder instead."
            )
    walk.report()
    return splits


def _has_folders(folder: Path) -> bool:
    return bool(_Walk().entries(folder)[1])


class _Walk:
    """Lists folders, and counts the entries that it skips."""

    def __init__(self) -> None:
        self._skipped = self._found = 0

    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """Returns the sorted image files and the sorted folders directly inside `folder`."""
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        except OSError as error:
            raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
        files, folders = [], []
        for name, is_folder in entries:
            path, hidden = folder / name, name.startswith(".") or name in _SYSTEM_FOLDERS
            if is_folder and not hidden:
                folders.append(path)
            elif path.suffix.lower() in _IMAGE_SUFFIXES and not hidden:
                files.append(path)
            else:
                self._skipped += 1
        return files, folders

    def images(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):  # a link that leads back up
            self._skipped += 1
            return
        files, folders = self.entries(folder)
        yield from files
        for inner in folders:
            yield from self.images(inner, (*above, real))

    def classes(
        self, root: Path, loose: list[Path], folders: list[Path], may_be_empty: bool = False
    ) -> ClassFiles:
        layout = f"Give each class a folder, as in {root / 'CLASS' / 'photo.jpg'}."
        if loose:
            raise InputError(
                f"{root} has {plural(len(loose), 'image')} in no class folder, such as "
                f"{loose[0].name}. {layout}"
            )
        if not folders:
            raise InputError(f"{root} has no class folders. {layout}")
        files: ClassFiles = []
        empty: list[Path] = []
        for folder in folders:
            found = list(itertools.islice(self.images(folder), MAX_IMAGES + 1 - self._found))
            self._found += len(found)
            if self._found > MAX_IMAGES:
                raise InputError(f"{root} has over {MAX_IMAGES:,} images. Divide it into parts.")
            files += zip(found, itertools.repeat(class_name(folder.name)))
            empty += [] if found else [folder]
        if empty and not may_be_empty:
            raise InputError(
                f"A class needs an image. Fill or remove these folders.{bulleted(empty)}"
            )
        return files

    def report(self) -> None:
        if self._skipped:
            entries = plural(self._skipped, "file or folder", "files or folders")
            note(f"Skipped {entries}: hidden, or not an image.")
