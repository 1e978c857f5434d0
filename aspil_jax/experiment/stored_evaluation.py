"""Scores a snapshot on the images that its workdir keeps, or on its run's test set."""

import dataclasses
from typing import Any

from aspil_jax.config.values import resolve, resolve_stored, with_overrides
from aspil_jax.data.images import LabelledImages
from aspil_jax.data.photo_groups import grouping
from aspil_jax.data.tasks import load_curriculum, require_same_classes
from aspil_jax.incremental.class_table import after_edits
from aspil_jax.incremental.metrics import LEFT_OUT, Scores
from aspil_jax.inference.answers import evaluation_record
from aspil_jax.inference.predictor import Predictor
from aspil_jax.learners.course import encoding_of, feature_cache_of
from aspil_jax.methods.method import require_one_input
from aspil_jax.storage.snapshots import HeadSnapshot, NetworkSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir


def averaging_flips(snapshot: TaskSnapshot) -> NetworkSnapshot:
    """Returns the same model, which now averages over each image and its mirror image."""
    config = resolve_stored(snapshot.config)
    config.model.average_flips = True
    require_one_input(config)
    assert isinstance(snapshot, NetworkSnapshot)
    architecture = dataclasses.replace(snapshot.architecture, averages_flips=True)
    return dataclasses.replace(snapshot, architecture=architecture)


def evaluation_without_data(
    workdir: Workdir, snapshot: TaskSnapshot, location: dict[str, str]
) -> dict[str, Any]:
    """Returns what `eval` prints without --data. `location` overrides where the data set lies."""
    if (scored_on := snapshot.results["scored_on"]) == LEFT_OUT:
        assert snapshot.confusion is not None  # the model has since been fitted to all of them
        scores = Scores.of_confusion(snapshot.confusion, snapshot.task_sizes)
        return evaluation_record(snapshot, scores, LEFT_OUT)
    full_counts = shares = None
    if snapshot.is_of_an_experiment:
        test = _test_set(workdir, snapshot, location)
    else:
        assert snapshot.held_out_set is not None
        test, full_counts, _ = snapshot.held_out_set
        memory = snapshot.memory if isinstance(snapshot, HeadSnapshot) else None
        shares = grouping(snapshot.held_out_set, memory).shares
    predicted = Predictor(snapshot).of_kept(test.images).logits.argmax(1)
    scores = Scores.of(predicted, test.labels, snapshot.task_sizes, full_counts, shares)
    return evaluation_record(snapshot, scores, scored_on)


def _test_set(workdir: Workdir, snapshot: TaskSnapshot, location: dict[str, str]) -> LabelledImages:
    """Returns the data set's test images, under the classes that any edits have left."""
    config = resolve_stored(snapshot.config)
    moved = resolve(with_overrides(workdir.stored_config(), location)).data
    config.data.dir, config.data.mirror = moved.dir, moved.mirror
    curriculum = load_curriculum(
        config.data, snapshot.encoder.shape.side if snapshot.encoder else 0
    )
    test, taught = curriculum.test_images(snapshot.task), curriculum.classes_after(snapshot.task)
    names, labels = after_edits(curriculum.class_names[:taught], snapshot.results["edits"])
    require_same_classes(snapshot.class_names, names)
    test = test._replace(labels=labels[test.labels]).of_classes(0, len(names))
    encoding = encoding_of(config, snapshot, feature_cache_of(config, workdir))
    return test._replace(images=encoding.with_progress(test.images)) if encoding else test
