"""Teaches a saved model one more task from a user's own images."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.files import as_config
from aspil_jax.config.learn_command import learning_config, starting_config
from aspil_jax.config.values import lasting_settings
from aspil_jax.data.given_images import Images
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.known_images import KnownImages
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import own_images
from aspil_jax.data.sources.own_images import OwnImages, Taught
from aspil_jax.data.tasks import Curriculum
from aspil_jax.errors import InputError
from aspil_jax.experiment.announcement import announcement
from aspil_jax.experiment.corrections import corrected, with_held_out
from aspil_jax.experiment.edits import save_edit
from aspil_jax.experiment.plan import Plan, awaits_adapters, encoding_of, make_plan
from aspil_jax.experiment.relabelling import with_one_row_a_class
from aspil_jax.experiment.resuming import saved_model
from aspil_jax.experiment.run import learn_remaining
from aspil_jax.inference.encoding import Encoding
from aspil_jax.inference.model import Model
from aspil_jax.methods import declare_method
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import note, plural

_NOTHING_NEW = (
    "The model has already learned all these training images, so nothing changed. To learn them "
    "again with other settings, first run `aspil undo`."
)


def learn(
    workdir: str | os.PathLike[str],
    images: Images,
    labels: Iterable[str | int] | None = None,
    *,
    encoder: str | os.PathLike[str] | None = None,
    config: ConfigDict | str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    skip_unreadable: bool = False,
) -> Model:
    """Learns one more task, saves it in `workdir`, and returns the model.

    Args:
        workdir: A saved model's folder, or a new one in which to start a model.
        images: As `Model.predict` takes them; with no `labels`, class folders or a CSV file.
        labels: Each image's class name. A number is turned into text.
        encoder: For a new model, a frozen pretrained encoder such as "dinov2-small".
        config: A config or its file's name. By default it is the stored one, or for a new model
            `folder.py` or `folder_encoder.py`.
        overrides: Config fields by dotted name, as in `{"train.epochs": 20}`.
        skip_unreadable: Leaves out the files that cannot be read, instead of raising.

    Raises:
        InputError: The images, the config or the workdir is wrong; nothing was trained.
        TrainingDivergedError: A loss or a weight stopped being finite.
    """
    overrides = with_encoder(overrides, encoder)
    given = None if config is None else as_config(config)
    return Model(add_task(workdir, images, labels, given, overrides, skip_unreadable))


def with_encoder(overrides: Mapping[str, object] | None, encoder: object) -> dict[str, object]:
    """Returns a caller's overrides, checked, with `model.encoder` if they gave one."""
    given = {} if overrides is None else overrides
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError('overrides must map field names to values, as in {"train.epochs": 20}.')
    if not isinstance(encoder, str | os.PathLike | None):
        raise InputError(f"encoder must be a name or a path, not {type(encoder).__name__}.")
    return {**given, **({} if encoder is None else {"model.encoder": encoder})}


def add_task(
    workdir: str | os.PathLike[str],
    images: Any,
    labels: Any,
    given: ConfigDict | None,
    overrides: Mapping[str, object],
    skip_unreadable: bool,
) -> TaskSnapshot:
    """Does the work of `learn`, and returns the model's latest snapshot."""
    runtime.tune_process()
    folder = Workdir(workdir)
    _require_workdir_outside_data(folder, images)
    with contextlib.ExitStack() as held:
        if exists := folder.path.exists():  # else bad input must leave no folder behind
            held.enter_context(folder.writing())
            if revisions := folder.checkpoints.revisions():
                task = folder.checkpoints.task_of(revisions[-1]) + 1
                held.enter_context(folder.checkpoints.beginning(task))
        saved = saved_model(folder)
        config = _config_of(folder, saved, given, overrides)
        encoding = encoding_of(config, saved)
        previous, own = saved, _read(images, labels, skip_unreadable, config, saved, encoding)
        if saved:
            previous, own = _with_corrections(saved, own)
            if not own.train:
                if previous is not saved:
                    return save_edit(folder, with_held_out(previous, own))
                note(_NOTHING_NEW)
                return saved
            previous = with_one_row_a_class(previous)
        # A head in closed form is tested by leaving one image out at a time, so it learns from all.
        share = 0.0 if declare_method(config).solve else config.data.validation_share
        curriculum = _one_more_task(own, previous, config.data, share)
        del own  # a second copy of every image
        plan = make_plan(config, curriculum, previous, encoding)
        _require_usable_labels(plan)
        if not exists:
            held.enter_context(folder.writing())
            if saved_model(folder):
                raise InputError(f"Another process has started a model in {folder.path} meanwhile.")
        if not previous:
            folder.write_json(CONFIG_FILE, config.to_dict())
        note(announcement(plan, folder.path))
        folder.checkpoints.claim_rolling(plan.tasks[0], _fingerprint(plan))
        snapshot = learn_remaining(plan, folder, previous, math.inf)
    assert snapshot is not None
    return snapshot


def _config_of(
    folder: Workdir,
    saved: TaskSnapshot | None,
    given: ConfigDict | None,
    overrides: Mapping[str, object],
) -> ConfigDict:
    if not folder.checkpoints.is_empty():
        folder.require_own_method()
    if saved:
        config = learning_config(folder.stored_config(), given, overrides)
    else:
        stopped = None if folder.checkpoints.is_empty() else folder.stored_config()
        config = starting_config(stopped, given, overrides)
    if declare_method(config).keeps_all_data:
        raise InputError(f"{config.method} needs all earlier images, which learn does not keep.")
    return config


def _read(
    images: Any,
    labels: Any,
    skip_unreadable: bool,
    config: ConfigDict,
    saved: TaskSnapshot | None,
    encoding: Encoding | None,
) -> OwnImages:
    shape, taught, encode = encoding.encoder.image_shape if encoding else (), Taught(), None
    if saved and saved.held_out_set:
        shape, taught = saved.image_shape, Taught(saved.class_names, saved.held_out_set.known)
    if encoding and not awaits_adapters(declare_method(config), encoding):
        encode = encoding.cached
    reading = Reading.of(config.data, shape)
    return own_images.read(images, labels, reading, skip_unreadable, encode, taught)


def _with_corrections(saved: TaskSnapshot, own: OwnImages) -> tuple[TaskSnapshot, OwnImages]:
    previous, new = corrected(saved, own)
    repeated = sum(not one.is_to_learn(saved.class_names) for one in own.train + own.held_out)
    if repeated and new.train:
        note(f"Skipped {plural(repeated, 'image')} that the model was given before.")
    return previous, new


def _require_workdir_outside_data(folder: Workdir, images: Any) -> None:
    if isinstance(images, str | os.PathLike):
        data = Path(images).expanduser().resolve()
        if folder.path.resolve().is_relative_to(data):
            raise InputError(
                f"The workdir {folder.path} must lie outside the data folder {images}."
            )


def _one_more_task(
    own: OwnImages, previous: TaskSnapshot | None, data: ConfigDict, held_out_share: float
) -> Curriculum:
    known = previous.class_names if previous else []
    train, held_out, names, scored_on = own.dataset(known, held_out_share)
    counts = np.bincount(held_out.labels, minlength=len(names))
    label_of, given = {name: label for label, name in enumerate(names)}, KnownImages()
    if previous and previous.held_out_set:
        earlier = previous.held_out_set.trimmed(data.kept_validation)
        held_out = earlier.held_out.joined(held_out)
        counts[: len(known)] += earlier.held_out_counts
        given = earlier.known
        scored_on = scored_on if scored_on == previous.results["scored_on"] else "held-out"
    sizes = (*(previous.task_sizes if previous else ()), len(names) - len(known))
    examples = own.train + own.held_out
    labels = [label_of[one.class_name] for one in examples]
    given = given.joined([one.placed.digest for one in examples], labels)
    return Curriculum(
        train.first_of_each_class(data.train_per_class),
        held_out,
        names,
        sizes,
        scored_on,
        first_task=len(sizes),
        held_out_set=HeldOutSet(held_out, counts, given),
    )


def _require_usable_labels(plan: Plan) -> None:
    curriculum = plan.curriculum
    first = curriculum.train.labels.min()
    if first < curriculum.classes_after(plan.tasks[0] - 1) and not plan.method.learns_known_classes:
        raise InputError(
            f"{plan.config.method} learns only new classes, and the model already knows "
            f"{curriculum.class_names[first]!r}. Leave out the known classes' new images."
        )


def _fingerprint(plan: Plan) -> str:
    """Returns a hash of the call's images and settings, so that only an equal call resumes."""
    train = plan.curriculum.train
    content = hashlib.blake2b(
        ascii((lasting_settings(plan.config), plan.curriculum.class_names)).encode()
    )
    for array in train:
        content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()
