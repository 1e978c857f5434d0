"""Works out which levels of a data folder are wrappers, splits and classes."""

import functools
import re
from collections.abc import Collection
from pathlib import Path

from aspil_jax.data import folder_doubts, lists_beside
from aspil_jax.data.class_names import class_name, means_unlabelled
from aspil_jax.data.folders import ClassFiles, Entries, Walk
from aspil_jax.data.masks import without_masks
from aspil_jax.data.splits import SCORING_ROLES, Splits, role_of
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note, some

FORMAT_1_LAYOUT = "format1"  # "plain", for a run that also divided its images as format 1 did

_PLAIN_TRAINING = ("train", "training")
_PLAIN_SCORING = ("val", "valid", "validation", "dev", "eval", "test", "testing")  # by preference
_IMAGE_FOLDER = re.compile(r"(?i)(jpeg|png)?(images?|imgs?)")
_ANNOTATION_FOLDER = re.compile(r"(?i)labels?|annotations?|anns?|masks?|segmentation\w*")
_HEAP = re.compile(r"(?i)((test|val)[_ -]?)?(images?|imgs?)|unknown|unlabell?ed")

_Files = tuple[ClassFiles, ClassFiles, str]  # for training, for scoring, and the latter's role


def class_folders(root: Path, known: Collection[str] = (), layout: str = "auto") -> Splits:
    """Lists a folder's images by class and split. `known` has a saved model's class names.

    The layout "plain" takes `root/CLASS/`, or `root/train/CLASS/` beside `val/` or `test/`.
    """
    train, held_out, scored_on = _FolderReader(known, is_plain=layout != "auto").read(root)
    if layout != FORMAT_1_LAYOUT:
        train, held_out = (without_masks(part, layout == "plain") for part in (train, held_out))
    return Splits(train, held_out, scored_on)


class _FolderReader:
    def __init__(self, known: Collection[str], is_plain: bool) -> None:
        self._known, self._is_plain = set(known), is_plain
        # One walk looks ahead, so that the other reports only on the folders that are read.
        self._scout, self._walk = Walk(self._is_unlabelled), Walk(self._is_unlabelled)
        self._peek = functools.cache(self._entries_with_images)

    def read(self, root: Path) -> _Files:
        try:
            train, held_out, scored_on = self._files(root)
            names = sorted({name for _, name in train + held_out})
            is_settled = self._is_plain or not names or not self._known.isdisjoint(names)
            if not is_settled and (other := folder_doubts.as_heaps(train + held_out, self._known)):
                raise _ambiguity(root, other, names)
        except InputError as error:
            offer = lists_beside.offer_of(self._scout.lists | self._walk.lists)
            raise InputError(f"{error}{offer}") from error
        # A model may know the class "train", and that says nothing about a download's train/.
        is_settled = self._is_plain or any(not role_of(n) for n in self._known.intersection(names))
        tables = set() if is_settled else self._scout.lists | self._walk.lists
        if table := lists_beside.disagreeing(tables, train + held_out):
            raise _ambiguity(root, f"By the labels in a list: give {table}", names)
        self._walk.report()
        return train, held_out, scored_on

    def _files(self, root: Path) -> _Files:
        folder = self._unwrapped(root)
        if (train := self._training_folder(folder)) or self._has_scoring_splits_alone(folder):
            return self._by_split(folder, train)
        if self._has_splits_in_each_class(folder):
            if other := self._as_a_level_above(folder):
                raise _ambiguity(folder, other, self._names(folder))
            return self._by_class_then_split(folder)
        self._require_clear_classes(folder)
        files = self._walk.classes(folder)
        if folder != root:
            note(f"Reading the classes in {folder}: {some(self._names(folder))}.")
        return files, [], "validation"

    def _is_unlabelled(self, name: str) -> bool:
        return not self._is_plain and means_unlabelled(name) and name not in self._known

    def _entries_with_images(self, folder: Path) -> Entries:
        """Returns the folder's entries, without the folders that hold no image at any depth."""
        images, folders, broken_links = self._scout.entries(folder)
        filled = [inner for inner in folders if next(self._scout.images(inner), None)]
        return Entries(images[: len(filled) + 1], filled, broken_links)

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
        are_shoots = all(map(folder_doubts.is_occasion, names))
        is_first_set = len(names) > 1 and not self._known and not are_shoots
        if is_named_so or is_first_set or self._known.intersection(names):
            return self._unwrapped(only, is_split)
        if are_shoots and self._known:
            return folder
        other = f"As a wrapper around the classes {some(names)}: give {innermost}"
        raise _ambiguity(folder, other, self._names(folder))

    def _innermost(self, folder: Path) -> Path:
        folders = self._peek(folder).folders
        is_wrapper = len(folders) == 1 and self._peek(folders[0]).folders
        return self._innermost(folders[0]) if is_wrapper else folder

    def _names(self, folder: Path) -> list[str]:
        return [class_name(inner.name) for inner in self._peek(folder).folders]

    def _names_below(self, folder: Path, depth: int = 3) -> set[str]:
        inside = self._peek(folder).folders if depth > 1 else []
        return set(self._names(folder)).union(*(self._names_below(f, depth - 1) for f in inside))

    def _possible_classes(self, folder: Path) -> list[str]:
        """Returns the names in a folder of little but folders, through dates, shoots and splits."""
        loose, folders, _ = self._peek(folder := self._innermost(folder))
        found = []
        for name, inner in zip(self._names(folder), folders, strict=True):
            is_class = name in self._known or folder_doubts.may_be_a_class(name)
            below = [] if is_class and not role_of(name) else self._possible_classes(inner)
            found += below or [name] * is_class
        return list(dict.fromkeys(found)) if len(folders) > len(loose) else []

    def _as_a_level_above(self, folder: Path) -> str | None:
        names, folders = self._names(folder), self._peek(folder).folders
        if not self._known.isdisjoint(names):
            return None
        inside = dict(zip(names, map(self._possible_classes, folders), strict=True))
        return folder_doubts.as_a_level_above(inside)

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

    def _by_split(self, folder: Path, train: Path | None) -> _Files:
        entries = self._walk.entries(folder)
        scored = _best_for_scoring(
            [inner for inner in entries.folders if self._is_labelled(inner)], self._is_plain
        )
        if unused := [
            path.name for part in entries for path in part if path not in (train, scored)
        ]:
            note(f"Not using these in {folder}: {some(unused, 20)}.")
        scored_on = (scored and role_of(scored.name)) or "validation"
        files: list[ClassFiles] = []
        for split, role in ((train, "training"), (scored, scored_on)):
            files.append([])
            if split:
                inner = self._unwrapped(split, is_split=True)
                self._require_clear_classes(inner, are_settled=bool(train) and split != train)
                files[-1] = self._walk.classes(inner, may_be_empty=split == scored)
                note(f"Reading {inner} as {role} images of {some(self._names(inner))}.")
        return files[0], files[1], scored_on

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

    def _by_class_then_split(self, folder: Path) -> _Files:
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
            f"{f' and {scored_on}' * bool(held_out)} folder: {some(self._names(folder))}."
        )
        return train, held_out, scored_on

    def _require_clear_classes(self, folder: Path, are_settled: bool = False) -> None:
        """Raises if the folders in `folder` look as much like something else as like classes."""
        if self._is_plain:
            return
        names = self._names(folder)
        siblings, folders = set(names), list(zip(names, self._peek(folder).folders, strict=True))
        doubts = []
        if not are_settled and self._known.isdisjoint(names):
            if len(names) > 1:
                sets = [self._innermost(inner) for _, inner in folders]
                for one in filter(self._training_folder, sets):
                    doubts.append(f"As other files beside a data set: give {one}")
                doubts.append(self._as_a_level_above(folder) or "")
            elif names and len(self._peek(folders[0][1]).folders) > 1:
                note(
                    f"warning: all of {folders[0][1]} counts as one class. If the folders inside "
                    "it are the classes, give that folder instead."
                )
        for name, inner in folders:
            if name not in self._known and not any(doubts):
                below, inside = self._names_below(inner), self._possible_classes(inner)
                doubts = [folder_doubts.as_a_stray(name, below, inside, siblings) or ""]
        if other := next(filter(None, doubts), None):
            raise _ambiguity(folder, other, names)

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


def _ambiguity(folder: Path, other_reading: str, names: list[str]) -> InputError:
    plain = f"As the classes {some(names)}: add --config.data.layout=plain"
    return InputError(f"{folder} can be read in two ways.{bulleted([other_reading, plain])}")


def _best_for_scoring(folders: list[Path], is_plain: bool) -> Path | None:
    plain = [inner for name in _PLAIN_SCORING for inner in folders if inner.name.lower() == name]
    named = [inner for role in SCORING_ROLES for inner in folders if role_of(inner.name) == role]
    return next(iter(plain if is_plain else plain + named), None)
