"""Works out which levels of a data folder are wrappers, splits and classes."""

import functools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import ClassFiles, Entries, Walk
from aspil_jax.data.splits import SCORING_ROLES, Splits, are_splits_of_one_set, role_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note

FORMAT_1_LAYOUT = "format1"  # "plain", for a run that also divided its images as format 1 did

_PLAIN_TRAINING = ("train", "training")
_PLAIN_SCORING = ("val", "valid", "validation", "dev", "eval", "test", "testing")  # by preference
_IMAGE_FOLDER = re.compile(r"(?i)(jpeg|png)?(images?|imgs?)")
_ANNOTATION_FOLDER = re.compile(r"(?i)labels?|annotations?|anns?|masks?|segmentation\w*")
_HEAP = re.compile(r"(?i)((test|val)[_ -]?)?(images?|imgs?)|unknown|unlabell?ed")
_MOST_SPLITS = 5
_MOST_NAMED = 5


def class_folders(root: Path, known: Collection[str] = (), layout: str = "auto") -> Splits:
    """Lists a folder's images by class and split. `known` has a saved model's class names.

    The layout "plain" takes `root/CLASS/`, or `root/train/CLASS/` beside `val/` or `test/`.
    """
    return _Layout(known, is_plain=layout != "auto").read(root)


class _Layout:
    def __init__(self, known: Collection[str], is_plain: bool) -> None:
        self._known, self._is_plain, self._walk = set(known), is_plain, Walk()
        self._peek = functools.cache(_entries_with_images)

    def read(self, root: Path) -> Splits:
        folder = self._unwrapped(root)
        if train := self._training_folder(folder):
            splits = self._by_split(folder, train)
        elif self._has_scoring_splits_alone(folder):
            splits = self._by_split(folder, None)
        elif self._has_splits_in_each_class(folder):
            splits = self._by_class_then_split(folder)
        else:
            self._require_clear_classes(folder)
            splits = Splits(self._walk.classes(folder))
            if folder != root:
                note(f"Reading the classes in {folder}: {_some(self._names(folder))}.")
        self._walk.report()
        return splits

    def _unwrapped(self, folder: Path, is_split: bool = False) -> Path:
        """Descends through the folders that hold nothing but one more folder, as archives do."""
        if self._is_plain:
            return folder
        self._require_no_annotations(folder)
        loose, folders, _ = self._peek(folder)
        if len(folders) != 1 or not self._peek(only := folders[0]).folders:
            return folder
        if class_name(only.name) in self._known or (not is_split and self._training_folder(folder)):
            return folder
        innermost = self._innermost(only)
        self._require_no_annotations(innermost)
        names = self._names(innermost)
        if self._training_folder(innermost) or role_of(innermost.name):
            return self._unwrapped(only, is_split)
        if loose or self._peek(only).images:
            return folder
        # A new model would hardly start with one class, but a later call may well bring one.
        is_named_so = only.name == folder.name or _IMAGE_FOLDER.fullmatch(only.name)
        if is_named_so or self._known.intersection(names) or (len(names) > 1 and not self._known):
            return self._unwrapped(only, is_split)
        raise self._ambiguity(
            folder, f"As a wrapper around the classes {_some(names)}: give {innermost}"
        )

    def _innermost(self, folder: Path) -> Path:
        folders = self._peek(folder).folders
        is_wrapper = len(folders) == 1 and self._peek(folders[0]).folders
        return self._innermost(folders[0]) if is_wrapper else folder

    def _names(self, folder: Path) -> list[str]:
        return [class_name(inner.name) for inner in self._peek(folder).folders]

    def _holds_only_folders(self, folder: Path) -> bool:
        return bool(self._peek(folder).folders) and not self._peek(folder).images

    def _training_folder(self, folder: Path) -> Path | None:
        """Returns the training split in `folder`. "train" may also be a class, beside "bus"."""
        every, filled = Walk().entries(folder).folders, self._peek(folder).folders
        for train in (inner for inner in every if inner.name.lower() in _PLAIN_TRAINING):
            has_scoring = any(inner.name.lower() in _PLAIN_SCORING for inner in every)
            if has_scoring or (filled == [train] and self._peek(train).folders):
                return train
        if self._is_plain or self._known.intersection(self._names(folder)):
            return None
        trains = [inner for inner in filled if role_of(inner.name) == "train"]
        trains = [inner for inner in trains if self._peek(inner).folders]
        if len(trains) != 1:
            return None
        classes = set(self._names(self._innermost(trains[0])))
        scoring = [inner for inner in filled if role_of(inner.name) in SCORING_ROLES]
        is_scored = any(classes.intersection(self._names(self._innermost(s))) for s in scoring)
        return trains[0] if is_scored or all(role_of(inner.name) for inner in filled) else None

    def _has_scoring_splits_alone(self, folder: Path) -> bool:
        folders = [] if self._is_plain else self._peek(folder).folders
        are_scoring = all(role_of(inner.name) in SCORING_ROLES for inner in folders)
        return len(folders) > 1 and are_scoring and all(map(self._is_labelled, folders))

    def _is_labelled(self, split: Path) -> bool:
        """A contest's test images lie loose, or in one folder such as `test/images`."""
        names = self._names(self._innermost(split))
        is_one_heap = len(names) == 1 and (_HEAP.fullmatch(names[0]) or names[0] == split.name)
        return bool(names) and not is_one_heap

    def _by_split(self, folder: Path, train: Path | None) -> Splits:
        entries = self._walk.entries(folder)
        scored = _best_for_scoring(
            [inner for inner in entries.folders if self._is_labelled(inner)], self._is_plain
        )
        if unused := [
            path.name for part in entries for path in part if path not in (train, scored)
        ]:
            note(f"Not using these in {folder}: {_some(unused, 4 * _MOST_NAMED)}.")
        scored_on = (scored and role_of(scored.name)) or "validation"
        files: list[ClassFiles] = []
        for split, role in ((train, "training"), (scored, scored_on)):
            files.append([])
            if split:
                inner = self._unwrapped(split, is_split=True)
                files[-1] = self._walk.classes(inner, may_be_empty=split == scored)
                note(f"Reading {inner} as {role} images of {_some(self._names(inner))}.")
        return Splits(files[0], files[1], scored_on)

    def _has_splits_in_each_class(self, folder: Path) -> bool:
        def has_splits(inner: Path) -> bool:
            roles = list(map(role_of, self._names(inner)))
            return self._holds_only_folders(inner) and all(roles) and roles.count("train") == 1

        loose, folders, broken_links = self._peek(folder)
        return (
            not (self._is_plain or loose or broken_links)
            and bool(folders)
            and all(map(has_splits, folders))
        )

    def _by_class_then_split(self, folder: Path) -> Splits:
        inside = [
            split for inner in self._peek(folder).folders for split in self._peek(inner).folders
        ]
        scored = _best_for_scoring(inside, is_plain=False)
        scored_on = (scored and role_of(scored.name)) or "validation"
        train, held_out = (
            [
                file
                for split in inside
                if role_of(split.name) == role
                for file in self._walk.of_class(split, split.parent.name)
            ]
            for role in ("train", scored_on)
        )
        note(
            f"Reading the classes in {folder}, each with its own training"
            f"{f' and {scored_on}' * bool(held_out)} folder: {_some(self._names(folder))}."
        )
        return Splits(train, held_out, scored_on)

    def _require_clear_classes(self, folder: Path) -> None:
        """Raises if the folders in `folder` look as much like splits as like classes."""
        folders = self._peek(folder).folders
        if self._is_plain or self._known.intersection(self._names(folder)):
            return
        if len(folders) == 1 and len(self._peek(folders[0]).folders) > 1:
            note(
                f"warning: all of {folders[0]} counts as one class. If the folders inside it are "
                "the classes, give that folder instead."
            )
        if not 1 < len(folders) <= _MOST_SPLITS:
            return
        nested = [inner for inner in folders if self._holds_only_folders(inner)]
        for inner in folders:
            if self._training_folder(innermost := self._innermost(inner)):
                raise self._ambiguity(folder, f"As other files beside a data set: give {innermost}")
        if are_splits_of_one_set(self._names(folder)) and not nested:
            advice = "give a CSV file of their paths and labels"
            raise self._ambiguity(folder, f"As splits whose images have no class folders: {advice}")
        inside = {inner: self._names(self._innermost(inner)) for inner in nested}
        # Photos are often filed by year, and classes seldom are.
        shared = [
            name for name in next(iter(inside.values()), []) if not re.match(r"(19|20)\d\d", name)
        ]
        shared = [
            name for name in shared if all(name in inside.get(inner, ()) for inner in folders)
        ]
        trained = [names for inner, names in inside.items() if role_of(inner.name) == "train"]
        for names in (shared, *trained):
            if len(names) > 1:
                advice = "name them train and val, or give one of them"
                raise self._ambiguity(
                    folder, f"As splits with the classes {_some(names)}: {advice}"
                )

    def _require_no_annotations(self, folder: Path) -> None:
        folders = Walk().entries(folder).folders
        images = next((inner for inner in folders if _IMAGE_FOLDER.fullmatch(inner.name)), None)
        marks = next((inner for inner in folders if _ANNOTATION_FOLDER.fullmatch(inner.name)), None)
        if not marks or self._known.intersection(self._names(folder)):
            return
        inside = [inner for inner in self._peek(images or folder).folders if inner != marks]
        if (images or inside) and all(
            role_of(inner.name) and not self._peek(inner).folders for inner in inside
        ):
            raise InputError(
                f"{folder} seems to be an object detection or segmentation export, with "
                f"{(images or inside[0]).name}/ beside {marks.name}/. This program gives each "
                "whole image one class: sort the images into a folder for each class, or list them "
                "in a CSV file."
            )

    def _ambiguity(self, folder: Path, other_reading: str) -> InputError:
        plain = f"As the classes {_some(self._names(folder))}: add --config.data.layout=plain"
        return InputError(f"{folder} can be read in two ways.{bulleted([other_reading, plain])}")


def _entries_with_images(folder: Path) -> Entries:
    """Returns the folder's entries, without the folders that hold no image at any depth."""
    entries = Walk().entries(folder)
    filled = [inner for inner in entries.folders if next(Walk().images(inner), None)]
    return Entries(entries.images[:1], filled, entries.broken_links)


def _best_for_scoring(folders: list[Path], is_plain: bool) -> Path | None:
    plain = [inner for name in _PLAIN_SCORING for inner in folders if inner.name.lower() == name]
    named = [inner for role in SCORING_ROLES for inner in folders if role_of(inner.name) == role]
    return next(iter(plain if is_plain else plain + named), None)


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
