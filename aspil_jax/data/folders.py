"""Finds the image files in a user's folders. Nothing here opens an image."""

import itertools
import mimetypes
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from aspil_jax.data.class_names import class_name
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note, plural

MAX_IMAGES = 1_000_000

_READABLE = "jpg jpeg jpe jfif png webp bmp tif tiff gif avif heic heif hif pbm pgm pnm ppm"
# These count as images too, so that they are reported and not passed over in silence.
_UNREADABLE = "jxl jp2 pam psd svg dng cr2 cr3 nef arw orf raf rw2"
_IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split())
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet")
_MOST_LISTS = 10  # in one folder; more are notes on single images
# What systems and file servers keep among a user's files. A class may be called "#1" or "trash".
_HIDDEN = re.compile(
    r"(?is)\..*|[#@$~].*(recycle|snapshot|trash|thumb|eadir).*|__MACOSX|__pycache__|RECYCLER"
    r"|System Volume Information|lost\+found|Network Trash Folder"
)

ClassFiles = list[tuple[Path, str]]  # each file, with its class's name


class Entries(NamedTuple):
    """What lies directly inside a folder, sorted."""

    images: list[Path]
    folders: list[Path]
    broken_links: list[Path]  # they may have been images or classes, so they count as unreadable


def is_named_like_an_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def is_broken_link(path: object) -> bool:
    return isinstance(path, Path) and path.is_symlink() and not os.path.exists(path)


def images_under(paths: Iterable[Path]) -> Iterator[Path]:
    """Yields each path that is a file, and the images under each folder, listing them lazily."""
    walk = Walk()
    for path in paths:
        yield from walk.images(path) if path.is_dir() else [path]
    walk.report()


class Walk:
    """Lists folders, and keeps track of the entries that it skips."""

    def __init__(self, is_unlabelled: Callable[[str], bool] = lambda name: False) -> None:
        self.lists: set[Path] = set()  # files that may hold labels
        self._is_unlabelled = is_unlabelled
        self._unlabelled: set[Path] = set()
        self._skipped = self._found = 0
        self._loops: list[Path] = []

    def entries(self, folder: Path) -> Entries:
        try:
            with os.scandir(folder) as listing:
                listed = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
        found, lists = Entries([], [], []), []
        for entry in listed:
            path = folder / entry.name
            if _HIDDEN.fullmatch(entry.name):
                self._skipped += 1
            elif entry.is_symlink() and is_broken_link(path):
                if (mimetypes.guess_type(entry.name)[0] or "image").startswith("image"):
                    found.broken_links.append(path)
                else:
                    self._skipped += 1
            elif entry.is_symlink() and _leads_back_up(path):
                self._loops.append(path)
            elif entry.is_dir() and self._is_unlabelled(entry.name):
                self._unlabelled.add(path)
            elif entry.is_dir():
                found.folders.append(path)
            elif is_named_like_an_image(entry.name):
                found.images.append(path)
            else:
                self._skipped += 1
                if entry.name.lower().endswith(_LIST_SUFFIXES) and entry.is_file():
                    lists.append(path)
        if 0 < len(lists) <= _MOST_LISTS:
            stems = {image.stem for image in found.images}
            self.lists.update(path for path in lists if path.stem not in stems)
        return found

    def images(self, folder: Path) -> Iterator[Path]:
        images, folders, broken_links = self.entries(folder)
        yield from sorted(images + broken_links)
        for inner in folders:
            yield from self.images(inner)

    def of_class(self, folder: Path, name: str) -> ClassFiles:
        found = list(itertools.islice(self.images(folder), MAX_IMAGES + 1 - self._found))
        self._found += len(found)
        if self._found > MAX_IMAGES:
            raise InputError(
                f"{folder.parent} has over {MAX_IMAGES:,} images. Divide it into parts."
            )
        return list(zip(found, itertools.repeat(class_name(name))))

    def classes(self, root: Path, may_be_empty: bool = False) -> ClassFiles:
        """Returns the files under each folder in `root`, whose name is their class."""
        loose, folders, broken_links = self.entries(root)
        advice = f"Give each class a folder, as in {root / 'CLASS' / 'photo.jpg'}"
        if loose:
            raise InputError(
                f"{root} has {plural(len(loose), 'image')} in no class folder, such as "
                f"{loose[0].name}. {advice}, or give a CSV file of paths and labels."
            )
        if not folders and not broken_links:
            raise InputError(f"{root} has no class folders. {advice}.")
        found = {folder: self.of_class(folder, folder.name) for folder in folders}
        if not may_be_empty and (empty := [folder for folder in folders if not found[folder]]):
            raise InputError(
                f"A class needs an image. Fill or remove these folders.{bulleted(empty)}"
            )
        links = [(link, class_name(link.name)) for link in broken_links]
        return [*itertools.chain(*found.values()), *links]

    def report(self) -> None:
        if self._unlabelled:
            note(f"Leaving out the images that have no label:{bulleted(sorted(self._unlabelled))}")
        if self._loops:
            note(f"Skipped links that lead back to a folder above them:{bulleted(self._loops)}")
        if self._skipped:
            entries = plural(self._skipped, "file or folder", "files or folders")
            note(f"Skipped {entries}: hidden, or not an image.")


def _leads_back_up(link: Path) -> bool:
    target, above = link.resolve(), Path(os.path.abspath(link)).parents
    return any(folder.resolve().is_relative_to(target) for folder in above)
