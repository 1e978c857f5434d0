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

from aspil_jax.config.learn_command import learning_config, starting_config
from aspil_jax.config.values import lasting_settings
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.sources import own_images
from aspil_jax.data.sources.own_images import OwnImages
from aspil_jax.data.tasks import Curriculum
from aspil_jax.errors import InputError
from aspil_jax.experiment.plan import Plan, awaits_adapters, encoding_of, make_plan
from aspil_jax.experiment.publish import publish_if_behind
from aspil_jax.experiment.run import learn_remaining
from aspil_jax.inference.encoding import Encoding
from aspil_jax.inference.model import Images, Model
from aspil_jax.methods import declare_method
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import bulleted, note, plural

_ENCODER_HINT = "Starting with --encoder=dinov2-small instead is usually faster and more accurate."


def learn(
    workdir: str | os.PathLike[str],
    images: Images,
    labels: Iterable[str | int] | None = None,
    *,
    encoder: str | os.PathLike[str] | None = None,
    config: ConfigDict | None = None,
    overrides: Mapping[str, object] | None = None,
    skip_unreadable: bool = False,
) -> Model:
    """Learns one more task, saves it in `workdir`, and returns the model.

    Args:
        workdir: A saved model's folder, or a new one in which to start a model.
        images: Paths or uint8 RGB arrays; with no `labels`, a folder of class folders.
        labels: Each image's class name. A number is turned into text.
        encoder: For a new model, a frozen pretrained encoder such as "dinov2-small".
        config: By default the stored one, or for a new model `folder.py` or `folder_encoder.py`.
        overrides: Config fields by dotted name, as in `{"train.epochs": 20}`.
        skip_unreadable: Leaves out the files that cannot be read, instead of raising.

    Raises:
        InputError: The images, the config or the workdir is wrong; nothing was trained.
        TrainingDivergedError: A loss or a weight stopped being finite.
    """
    overrides = {**(overrides or {}), **({} if encoder is None else {"model.encoder": encoder})}
    return Model(add_task(workdir, images, labels, config, overrides, skip_unreadable))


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
        previous = _saved_model(folder)
        if previous:
            config = learning_config(folder.stored_config(), given, overrides)
        else:
            stopped = None if folder.checkpoints.is_empty() else folder.stored_config()
            config = starting_config(stopped, given, overrides)
        if (method := declare_method(config)).keeps_all_data:
            raise InputError(
                f"{config.method} needs all earlier images, which learn does not keep."
            )
        encoding = encoding_of(config, previous)
        shape = _image_shape(config, previous, encoding)
        encode = encoding.cached if encoding and not awaits_adapters(method, encoding) else None
        earlier = previous.held_out_set if previous else None
        known = set(earlier.digests.tolist()) if earlier else set()
        own = own_images.read(images, labels, shape, skip_unreadable, encode, known)
        own = _not_yet_learned(own, known)
        if previous and not own.train:
            note(
                "The model has already learned all these training images, so nothing changed. To "
                "learn them again with other settings, first run `aspil undo`."
            )
            return previous
        # A head in closed form is tested by leaving one image out at a time, so it learns from all.
        share = 0.0 if method.solve else config.data.validation_share
        curriculum = _one_more_task(own, previous, config.data, share)
        plan = make_plan(config, curriculum, previous, encoding)
        del own  # a second copy of every image
        _require_usable_labels(plan)
        if not exists:
            held.enter_context(folder.writing())
            if _saved_model(folder):
                raise InputError(f"Another process has started a model in {folder.path} meanwhile.")
        if not previous:
            folder.write_json(CONFIG_FILE, config.to_dict())
        note(_announcement(plan, folder))
        if not previous and not encoding:
            note(_ENCODER_HINT)
        folder.checkpoints.claim_rolling(plan.tasks[0], _fingerprint(plan))
        snapshot = learn_remaining(plan, folder, previous, math.inf)
    assert snapshot is not None
    return snapshot


def _image_shape(
    config: ConfigDict, previous: TaskSnapshot | None, encoding: Encoding | None
) -> tuple[int, ...]:
    if previous:
        return previous.image_shape
    side = encoding.encoder.shape.side if encoding else config.data.image_size
    return side, side, 3


def _require_workdir_outside_data(folder: Workdir, images: Any) -> None:
    if isinstance(images, str | os.PathLike):
        data = Path(images).expanduser().resolve()
        if folder.path.resolve().is_relative_to(data):
            raise InputError(
                f"The workdir {folder.path} must lie outside the data folder {images}."
            )


def _saved_model(folder: Workdir) -> TaskSnapshot | None:
    """Returns the folder's last snapshot, or None. Raises if a `train` run there is unfinished."""
    folder.require_safe_to_write()
    previous = folder.snapshot() if folder.checkpoints.finished_tasks() else None
    if previous:
        publish_if_behind(folder, previous)
    if not folder.checkpoints.is_empty() or (folder.path / CONFIG_FILE).exists():
        done, planned = (
            previous.task if previous else 0,
            len(folder.stored_config().data.task_sizes),
        )
        if done < planned and not folder.checkpoints.is_empty():
            raise InputError(
                f"The run in {folder.path} has finished {done} of its {planned} tasks. Finish it "
                "with the command that began it, or choose another --workdir."
            )
    return previous


def _not_yet_learned(own: OwnImages, known: set[int]) -> OwnImages:
    """Returns `own` without the images that the model was given before.

    Taking an image twice could train on one that is held out, or score one that was trained on.
    """
    new = own.without(known)
    repeated = len(own.train) + len(own.held_out) - len(new.train) - len(new.held_out)
    if repeated and new.train:
        note(f"Skipped {plural(repeated, 'image')} that the model was given before.")
    return new


def _one_more_task(
    own: OwnImages, previous: TaskSnapshot | None, data: ConfigDict, held_out_share: float
) -> Curriculum:
    known = previous.results["class_names"] if previous else []
    train, held_out, names, scored_on = own.dataset(known, held_out_share)
    counts = np.bincount(held_out.labels, minlength=len(names))
    digests = np.array([one.digest for one in own.train + own.held_out], np.uint64)
    if previous and previous.held_out_set:
        earlier = previous.held_out_set.trimmed(data.kept_validation)
        held_out = earlier.held_out.joined(held_out)
        counts[: len(known)] += earlier.held_out_counts
        digests = np.concatenate([earlier.digests, digests])
        scored_on = scored_on if scored_on == previous.results["scored_on"] else "held-out"
    sizes = (*(previous.task_sizes if previous else ()), len(names) - len(known))
    held_out_set = HeldOutSet(held_out, counts, digests)
    return Curriculum(
        train.first_of_each_class(data.train_per_class),
        held_out,
        names,
        sizes,
        scored_on,
        first_task=len(sizes),
        held_out_set=held_out_set,
    )


def _require_usable_labels(plan: Plan) -> None:
    curriculum = plan.curriculum
    first = curriculum.train.labels.min()
    if first < curriculum.classes_after(plan.tasks[0] - 1) and not plan.method.learns_known_classes:
        raise InputError(
            f"{plan.config.method} learns only new classes, and the model already knows "
            f"{curriculum.class_names[first]!r}. Leave out the known classes' new images."
        )


def _announcement(plan: Plan, folder: Workdir) -> str:
    """Returns a list of the task's classes, so that a wrong folder or a misspelling shows."""
    curriculum, task = plan.curriculum, plan.tasks[0]
    labels, counts = np.unique(curriculum.train.labels, return_counts=True)
    classes = [
        f"{curriculum.class_names[label]}: {count}"
        + (", a known class" if label < curriculum.classes_after(task - 1) else "")
        for label, count in zip(labels, counts, strict=True)
    ]
    start = f"Starting a new model in {folder.path}. " if task == 1 else ""
    cap = ", capped by data.train_per_class" if plan.config.data.train_per_class in counts else ""
    return (
        f"{start}Task {task} has {plural(counts.sum(), 'training image')}{cap}:{bulleted(classes)}"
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
