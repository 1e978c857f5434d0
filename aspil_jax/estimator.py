"""A scikit-learn estimator that learns classes incrementally."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from aspil_jax.config.files import as_config
from aspil_jax.config.values import resolve_stored
from aspil_jax.data.class_names import class_name
from aspil_jax.data.given_images import Images
from aspil_jax.errors import InputError
from aspil_jax.inference.model import Model
from aspil_jax.learners.tasks import learn_remaining
from aspil_jax.models.encoders import DEFAULT_ENCODER
from aspil_jax.photos.lesson import Request, lesson_of
from aspil_jax.photos.settings import NO_ENCODER, config_of, with_encoder
from aspil_jax.storage import migrations
from aspil_jax.storage.snapshots import HeadSnapshot, TaskSnapshot
from aspil_jax.storage.store import FORMAT_VERSION
from aspil_jax.system import runtime
from aspil_jax.system.terminal import silenced


class IncrementalClassifier(ClassifierMixin, BaseEstimator):
    """An image classifier whose `partial_fit` may bring classes that it has not seen before.

    It takes images as `Model.predict` does, and writes no file, so a pickle holds all of
    it. The parameters are those of `learn`; with `encoder=None`, it trains from scratch.
    """

    def __init__(
        self,
        encoder: str | os.PathLike[str] | None = DEFAULT_ENCODER,
        config: ConfigDict | str | os.PathLike[str] | None = None,
        overrides: Mapping[str, object] | None = None,
    ) -> None:
        self.encoder, self.config, self.overrides = encoder, config, overrides

    def fit(self, X: Images, y: Iterable[Any]) -> "IncrementalClassifier":  # noqa: N803
        """Forgets everything, and learns the images as a first task."""
        return self._learn(X, _labels(y), None, ())

    def partial_fit(
        self,
        X: Images,  # noqa: N803
        y: Iterable[Any],
        classes: Iterable[Any] | None = None,
    ) -> "IncrementalClassifier":
        """Learns one more task. `classes` gives columns in `predict_proba` to untaught classes."""
        listed = [*getattr(self, "classes_", ()), *(() if classes is None else _labels(classes))]
        return self._learn(X, _labels(y), getattr(self, "_snapshot", None), listed)

    def predict(self, X: Images) -> np.ndarray:  # noqa: N803
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Images) -> np.ndarray:  # noqa: N803
        """Returns [count, classes] probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        model = self._model or Model(self._snapshot)
        self._model: Model | None = model
        taught, column_of = (
            model.predict_proba(X),
            {_name(c): n for n, c in enumerate(self.classes_)},
        )
        probabilities = np.zeros((len(taught), len(self.classes_)))
        probabilities[:, [column_of[name] for name in model.class_names]] = taught
        return probabilities / probabilities.sum(1, keepdims=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True  # images, or their paths
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # The model holds compiled functions, and the basis only saves time.
        state = super().__getstate__() | {"_model": None, "format_version": FORMAT_VERSION}
        if isinstance(snapshot := state.get("_snapshot"), HeadSnapshot):
            state["_snapshot"] = dataclasses.replace(snapshot.with_head, basis=None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrations.current_estimator(state))

    def _learn(
        self, images: Images, labels: np.ndarray, saved: TaskSnapshot | None, listed: Iterable[Any]
    ) -> "IncrementalClassifier":
        given = [*listed, *np.unique(labels)]
        if len({isinstance(label, str) for label in given}) > 1:
            raise InputError("The labels must be all names or all numbers, in every call.")
        runtime.make_room_for_programs()
        # A config may name an encoder of its own.
        trains = self.encoder is None and self.config is None and not saved
        config = config_of(
            resolve_stored(saved.config) if saved else None,
            None if self.config is None else as_config(self.config),
            ({"model.encoder": NO_ENCODER} if trains else {})
            | with_encoder(self.overrides, self.encoder),
        )
        with silenced():
            request = Request(images, list(map(_name, labels)))
            model, course = lesson_of(saved, request, config)
            snapshot = learn_remaining(course, None, model) if course else model
        assert snapshot
        self._snapshot = snapshot
        self.classes_, self._model = np.unique(given), None
        return self


def _labels(given: Any) -> np.ndarray:
    with contextlib.suppress(TypeError, ValueError):
        labels = np.asarray(list(given))
        is_list = labels.ndim == 1 and not isinstance(given, str)
        if is_list and type_of_target(labels) in ("binary", "multiclass"):
            return labels
    raise InputError("Give a list of labels, each a class name or a whole number.")


def _name(label: Any) -> str:
    return class_name(label if isinstance(label, str) else int(label))
