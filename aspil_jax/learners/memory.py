"""Renews the exemplar memory after a task, with its class means and the method's stored values."""

import dataclasses
from typing import NamedTuple

import numpy as np

from aspil_jax.data.images import LabelledImages, places_in_class
from aspil_jax.errors import InputError
from aspil_jax.inference.classifier import unit_class_means
from aspil_jax.inference.embedder import Embedder, Embedding, embed
from aspil_jax.methods.method import Method, herding
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.training.outcome import Outcome


class Memory(NamedTuple):
    exemplars: LabelledImages
    class_means: np.ndarray | None = None  # [classes, features]
    values: np.ndarray | None = None  # a row for each exemplar


def renewed_memory(
    method: Method, outcome: Outcome, embedder: Embedder, previous: NetworkSnapshot | None
) -> Memory:
    candidates, budget = outcome.training_set, method.memory_budget(outcome.seen_classes)
    if method.memory_size is None:
        return Memory(candidates.of_classes(0, 0).in_memory())
    embedding = embedder(candidates.images)
    features = embedding.features
    choose = method.choose_exemplars or herding
    kept = _by_class(choose(outcome, embedding, budget), candidates, budget)
    if method.memory_per_class:  # a small class's unused share goes to no other
        kept = kept[places_in_class(candidates.labels[kept]) < method.memory_per_class]
    exemplars, values = candidates.take(kept).in_memory(), _values(method, outcome, embedding)
    means = np.zeros((outcome.seen_classes, features.shape[1]), np.float32)
    if previous and previous.class_means is not None:
        earlier = previous.class_means[:, : means.shape[1]]  # the network may have grown since
        means[: outcome.old_classes, : earlier.shape[1]] = earlier
    # A class that keeps no exemplar keeps the mean of the last images it had.
    means = unit_class_means(features, candidates.labels, means)
    means = unit_class_means(features[kept], exemplars.labels, means)
    return Memory(exemplars, means, None if values is None else values[kept])


def with_exemplar_values(method: Method, before: Outcome, previous: NetworkSnapshot) -> Outcome:
    """Gives a task its exemplars' values. An edit drops them, and they are then made again."""
    values = previous.exemplar_values
    if method.exemplar_values and values is None:
        alone = dataclasses.replace(
            before.as_teacher, training_set=previous.memory, seen_classes=before.old_classes
        )
        values = _values(method, alone, embed(alone, previous.memory.images))
    return dataclasses.replace(before, exemplar_values=values)


def _values(method: Method, outcome: Outcome, embedding: Embedding) -> np.ndarray | None:
    if not method.exemplar_values:
        return None
    values = np.asarray(method.exemplar_values(outcome, embedding))
    if values.shape[:1] != (count := outcome.training_set.labels.shape):
        raise InputError(
            f"exemplar_values must return a row for each of the {count[0]} training images, not "
            f"an array of shape {values.shape}."
        )
    return values


def _by_class(chosen: np.ndarray, candidates: LabelledImages, budget: int) -> np.ndarray:
    kept, count = np.asarray(chosen), len(candidates.labels)
    are_indices = not kept.size or (kept.dtype.kind in "iu" and np.isin(kept, range(count)).all())
    if not are_indices or kept.shape != np.unique(kept).shape or len(kept) > budget:
        raise InputError(
            f"choose_exemplars must return at most {budget} different indices below {count}."
        )
    kept = kept.astype(int)
    return kept[np.argsort(candidates.labels[kept], kind="stable")]
