"""Works out what a user's images teach a model. It needs no workdir."""

import collections
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from aspil_jax.data.copies import warn_of_misplaced_copies
from aspil_jax.data.known_images import Entry, KnownImages, Use
from aspil_jax.data.labelled import labelled
from aspil_jax.data.photo_groups import grouping
from aspil_jax.data.pixels import Reading
from aspil_jax.data.splits import Splits
from aspil_jax.data.tasks import Curriculum
from aspil_jax.errors import InputError
from aspil_jax.heads.calibration import best_scale
from aspil_jax.incremental.class_table import classes_meant, former_names
from aspil_jax.incremental.metrics import Answered
from aspil_jax.inference.answers import evaluation_record
from aspil_jax.inference.predictor import Predictor
from aspil_jax.learners.adaptation import awaited_stage
from aspil_jax.learners.course import Course, encoding_of
from aspil_jax.learners.plan import Plan
from aspil_jax.learners.tasks import course_of
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.photos import announcement, intake
from aspil_jax.photos.corrections import corrected
from aspil_jax.photos.edits import as_next_revision
from aspil_jax.photos.filing import Filing, Rules, filing_of
from aspil_jax.photos.given import Given, Values, read, read_again
from aspil_jax.photos.moves import Whereabouts
from aspil_jax.photos.recognition import recognising
from aspil_jax.photos.relabelling import with_one_row_a_class
from aspil_jax.report.text import evaluation_table
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot
from aspil_jax.system.terminal import note


class Request(NamedTuple):
    """The images of one call of `learn`, and how to take them."""

    images: Any
    labels: Any = None
    skip_unreadable: bool = False
    sync: bool = False
    ignore_edits: bool = False


class Lesson(NamedTuple):
    """The model with any corrections, and the task that it has yet to learn, if any."""

    model: TaskSnapshot | None
    course: Course | None


def lesson_of(
    saved: TaskSnapshot | None, request: Request, config: ConfigDict, cache: Path | None = None
) -> Lesson:
    """Reads the images, and compares them with those that the `saved` model knows.

    `cache` is a folder for their features, with which a stopped call resumes.
    """
    data, is_solved = config.data, isinstance(declare_method(config), SolvedMethod)
    former = former_names(saved.results["edits"] if saved else ())
    names = {*(saved.class_names if saved else ()), *former}
    how = data.path_column, data.label_column
    splits = labelled(request.images, request.labels, names, data.layout, *how)
    encoding = encoding_of(config, saved, cache)  # only now, since it may be a long download
    shape = saved.image_shape if saved else encoding.encoder.image_shape if encoding else ()
    values = Values(Reading.of(data, shape), None if awaited_stage(config, encoding) else encoding)
    before = saved.known if saved else KnownImages()
    model, filing = _compared(saved, request, splits, former, values, is_solved)
    # A head in closed form is tested by leaving one photo out at a time, so it learns from all.
    share = 0.0 if is_solved else data.validation_share
    filing.incoming = intake.within_cap(filing, data.train_per_class, share)
    if model is not saved and model and is_solved and not model.is_of_an_experiment:
        # An earlier release did not look for near copies.
        filing.has_new_groups |= bool(model.known.with_copies_found(before).originals.any())
    is_changed = bool(filing.incoming or filing.has_new_groups)
    is_task = is_changed if is_solved else bool(filing.trained_classes)
    if saved and model:
        is_changed |= saved.reading.bit_depth != data.bit_depth
        model = corrected(model, filing, request.sync, is_edit=is_changed and not is_task)
        announcement.tell_changes(filing, set(saved.class_names) - set(model.class_names))
        if not is_task and model.results["edits"] == saved.results["edits"]:
            note(announcement.NOTHING_NEW)
            return Lesson(saved, None)
    curriculum = intake.next_task(filing, model, before, values, splits.scored_on, data, share)
    if model and not is_task:
        return Lesson(_revised(model, curriculum, config, bool(filing.incoming)), None)
    if isinstance(model, NetworkSnapshot):
        model = with_one_row_a_class(model)
    course = course_of(config, encoding, curriculum, model)
    _require_usable_labels(course)
    return Lesson(model, course)


def _compared(
    saved: TaskSnapshot | None,
    request: Request,
    splits: Splits,
    former: Mapping[str, Sequence[str | None]],
    values: Values,
    is_solved: bool,
) -> tuple[TaskSnapshot | None, Filing]:
    """Returns the model, and what the images change in it."""
    reading, model = values.reading, saved
    names, known = (saved.class_names, saved.known) if saved else ([], KnownImages())
    given = read(splits, reading, request.skip_unreadable, known)
    if model:
        if (depth := model.reading.bit_depth or 16) != (reading.bit_depth or 16):
            as_before = values._replace(reading=reading._replace(bit_depth=depth))
            model = recognising(model, read_again(given, as_before.reading), as_before)
        model = recognising(model, given, values)
    entries = model.known.entries(names) if model else []
    meant, reversed_names = _meanings(entries, given, names, former, request.ignore_edits)
    is_folder = isinstance(request.images, str | os.PathLike) and request.labels is None
    folder = Path(os.path.abspath(os.path.expanduser(request.images))) if is_folder else None
    paths = {one.filed.origin.path for one in given}
    whereabouts = Whereabouts(folder if folder and folder.is_dir() else None, paths, reading)
    rules = Rules(is_solved, request.sync, request.ignore_edits, reversed_names)
    filing = filing_of(entries, given, meant, whereabouts, rules)
    placed = ((one.filed.placed, meant[one.filed.name]) for one in given)
    warn_of_misplaced_copies(one._replace(class_name=name) for one, name in placed if name)
    return model, filing


def _meanings(
    entries: Sequence[Entry],
    given: Sequence[Given],
    names: Sequence[str],
    former: Mapping[str, Sequence[str | None]],
    ignore_edits: bool,
) -> tuple[dict[str, str | None], list[str]]:
    """Returns the class that each given name stands for, and the names whose edits are reversed."""
    held = collections.defaultdict(list)
    for entry in entries:
        if entry.use != Use.IGNORED:
            held[entry.origin.digest].append(entry)
    sightings = [(one.filed.name, held[one.filed.origin.digest]) for one in given]
    # Teaching a forgotten file again must not undo what has become of its class.
    literal = {
        name
        for name, of_image in sightings
        if ignore_edits and not any(entry.use == Use.REMOVED and entry.name for entry in of_image)
    }
    following = {name: now for name, now in former.items() if name not in literal}
    classes = ((name, [entry.name for entry in of_image]) for name, of_image in sightings)
    return classes_meant(names, following, classes), sorted(literal & former.keys())


def _revised(
    model: TaskSnapshot, curriculum: Curriculum, config: ConfigDict, has_new_images: bool
) -> TaskSnapshot:
    """Returns the model's next revision, for a call that brings nothing to train on."""
    kind = {"scored_on": curriculum.scored_on} if has_new_images else {}
    model = dataclasses.replace(
        model,
        held_out_set=curriculum.held_out_set,
        config=config.to_dict(),
        results=model.results | kind,
    )
    if isinstance(model, NetworkSnapshot) and has_new_images:
        model = _calibrated(model)
    return as_next_revision(model, model)


def _calibrated(model: NetworkSnapshot) -> NetworkSnapshot:
    """Scores and calibrates a network on held-out images that have changed since it trained."""
    assert model.held_out_set
    (images, labels), counts, _ = model.held_out_set
    logits, shares = Predictor(model).of_kept(images).logits, grouping(model.held_out_set).shares
    if not (counted := shares > 0).any():
        return model
    answered = Answered(logits, labels, model.results["scored_on"], shares, counts)
    scores = answered.scores(model.task_sizes)
    note(evaluation_table(evaluation_record(model, scores, answered.scored_on)))
    scale = model.logit_scale * best_scale(logits[counted], labels[counted], shares[counted])
    return dataclasses.replace(model, logit_scale=scale, confusion=answered.confusion)


def _require_usable_labels(course: Course) -> None:
    if isinstance(course, Plan) and not course.method.learns_known_classes:
        curriculum = course.curriculum
        if (first := curriculum.train.labels.min()) < curriculum.classes_after(course.tasks[0] - 1):
            raise InputError(
                f"{course.config.method} learns only new classes, and the model already knows "
                f"{curriculum.class_names[first]!r}. Leave out the known classes' new images."
            )
