"""Works out what a user's images teach a model. It needs no workdir."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.learn_command import base_config, learning_config
from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.known_images import KnownImages
from aspil_jax.data.pixels import Reading
from aspil_jax.data.sources import own_images
from aspil_jax.data.sources.own_images import OwnImages, Taught
from aspil_jax.data.tasks import Curriculum
from aspil_jax.errors import InputError
from aspil_jax.inference.encoding import Encoding
from aspil_jax.learners.plan import Plan, awaits_adapters, make_plan
from aspil_jax.learners.unread_settings import require_changes_read
from aspil_jax.methods import declare_method
from aspil_jax.photos.corrections import corrected, with_held_out
from aspil_jax.photos.edits import as_next_revision
from aspil_jax.photos.relabelling import with_one_row_a_class
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.terminal import note, plural

_NOTHING_NEW = (
    "The model has already learned all these training images, so nothing changed. To learn them "
    "again with other settings, first run `aspil undo`."
)


class Lesson(NamedTuple):
    """The model with any corrections, and the plan of the task that it has yet to learn, if any."""

    model: TaskSnapshot | None
    plan: Plan | None


def with_encoder(overrides: Mapping[str, object] | None, encoder: object) -> dict[str, object]:
    """Returns a caller's overrides, checked, with `model.encoder` if they gave one."""
    given = {} if overrides is None else overrides
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError('overrides must map field names to values, as in {"train.epochs": 20}.')
    if not isinstance(encoder, str | os.PathLike | None):
        raise InputError(f"encoder must be a name or a path, not {type(encoder).__name__}.")
    return {**given, **({} if encoder is None else {"model.encoder": encoder})}


def config_of(
    stored: ConfigDict | None, given: ConfigDict | None, overrides: Mapping[str, object]
) -> ConfigDict:
    """Returns the checked config of a call. `stored` is that of the model, if there is one."""
    base = base_config(stored, given, overrides)
    config = learning_config(stored, base, overrides)
    require_changes_read([base, stored or base], config, overrides, has_one_method=True)
    if declare_method(config).keeps_all_data:
        raise InputError(f"{config.method} needs all earlier images, which learn does not keep.")
    return config


def lesson_of(
    saved: TaskSnapshot | None,
    images: Any,
    labels: Any,
    config: ConfigDict,
    encoding: Encoding | None,
    skip_unreadable: bool = False,
) -> Lesson:
    """Reads the images, and compares them with those that the `saved` model knows."""
    previous, own = saved, _read(images, labels, skip_unreadable, config, saved, encoding)
    if saved:
        previous, own = _with_corrections(saved, own)
        if not own.train:
            if previous is not saved:
                return Lesson(as_next_revision(with_held_out(previous, own)), None)
            note(_NOTHING_NEW)
            return Lesson(saved, None)
        previous = with_one_row_a_class(previous)
    # A head in closed form is tested by leaving one image out at a time, so it learns from all.
    share = 0.0 if declare_method(config).solve else config.data.validation_share
    curriculum = _one_more_task(own, previous, config.data, share)
    del own  # a second copy of every image
    plan = make_plan(config, curriculum, previous, encoding)
    _require_usable_labels(plan)
    return Lesson(previous, plan)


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
