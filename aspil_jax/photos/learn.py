"""Teaches a saved model one more task from a user's own images."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.files import as_config
from aspil_jax.config.values import affecting_results
from aspil_jax.data.given_images import Images
from aspil_jax.errors import InputError
from aspil_jax.inference.model import Model
from aspil_jax.learners.course import Course
from aspil_jax.learners.tasks import learn_remaining
from aspil_jax.photos.announcement import announcement
from aspil_jax.photos.edits import save_edit
from aspil_jax.photos.lesson import Request, lesson_of
from aspil_jax.photos.saved_model import saved_model
from aspil_jax.photos.settings import config_of, with_encoder
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import note


def learn(
    workdir: str | os.PathLike[str],
    images: Images,
    labels: Iterable[str | int] | None = None,
    *,
    encoder: str | os.PathLike[str] | None = None,
    config: ConfigDict | str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    skip_unreadable: bool = False,
    path_column: str = "",
    label_column: str = "",
    sync: bool = False,
    ignore_edits: bool = False,
) -> Model:
    """Learns one more task, saves it in `workdir`, and returns the model.

    Args:
        workdir: A saved model's folder, or a new one in which to start a model.
        images: As `Model.predict` takes them; with no `labels`, class folders or a CSV file.
        labels: Each image's class name. A number is turned into text.
        encoder: For a new model, a frozen pretrained encoder in place of the default, or "none".
        config: A config or its file's name. By default it is the stored one, or for a new model
            `folder_encoder.py`, or `folder.py` if it has no encoder.
        overrides: Config fields by dotted name, as in `{"train.epochs": 20}`.
        skip_unreadable: Leaves out the files that cannot be read, instead of raising.
        path_column: The heading of a list's paths, or the column's number from 1.
        label_column: Likewise for its labels.
        sync: Also removes every image and class that `images` does not hold.
        ignore_edits: Takes the labels as they are, even if that reverses an earlier edit.

    Raises:
        InputError: The images, the config or the workdir is wrong; nothing was trained.
        TrainingDivergedError: A loss or a weight stopped being finite.
    """
    overrides = with_encoder(overrides, encoder)
    columns = {"data.path_column": path_column, "data.label_column": label_column}
    overrides |= {name: value for name, value in columns.items() if value}
    given = None if config is None else as_config(config)
    request = Request(images, labels, skip_unreadable, sync, ignore_edits)
    return Model(add_task(workdir, request, given, overrides))


def add_task(
    workdir: str | os.PathLike[str],
    request: Request,
    given: ConfigDict | None,
    overrides: Mapping[str, object],
) -> TaskSnapshot:
    """Does the work of `learn`, and returns the model's latest snapshot."""
    runtime.make_room_for_programs()
    folder = Workdir(workdir)
    _require_workdir_outside_data(folder, request.images)
    with contextlib.ExitStack() as held:
        if exists := folder.path.exists():  # else bad input must leave no folder behind
            held.enter_context(folder.writing())
            if revisions := folder.checkpoints.revisions():
                task = folder.checkpoints.task_of(revisions[-1]) + 1
                held.enter_context(folder.checkpoints.beginning(task))
        saved = saved_model(folder)
        config = config_of(folder.stored_config() if saved else None, given, overrides)
        previous, course = lesson_of(saved, request, config, folder.checkpoints.feature_cache)
        if not course:
            assert previous
            return previous if previous is saved else save_edit(folder, previous)
        if not exists:
            held.enter_context(folder.writing())
            if saved_model(folder):
                raise InputError(f"Another process has started a model in {folder.path} meanwhile.")
        if not previous:
            folder.write_json(CONFIG_FILE, config.to_dict())
        note(announcement(course, folder.path))
        folder.checkpoints.claim_rolling(course.tasks[0], _fingerprint(course))
        snapshot = learn_remaining(course, folder, previous)
    assert snapshot is not None
    return snapshot


def _require_workdir_outside_data(folder: Workdir, images: Any) -> None:
    if isinstance(images, str | os.PathLike):
        data = Path(images).expanduser().resolve()
        if folder.path.resolve().is_relative_to(data):
            raise InputError(
                f"The workdir {folder.path} must lie outside the data folder {images}."
            )


def _fingerprint(course: Course) -> str:
    """Returns a hash of the call's images and settings, so that only an equal call resumes."""
    train, settings = course.curriculum.train, sorted(affecting_results(course.config).items())
    content = hashlib.blake2b(ascii((settings, course.curriculum.class_names)).encode())
    for array in train:
        content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()
