"""Tells lost features from a biased head, by scoring one network with three classifiers."""

import functools
import warnings

import numpy as np

from aspil_jax.incremental.metrics import Accuracy
from aspil_jax.inference.classifier import Classifier, unit_class_means
from aspil_jax.inference.embedder import embed
from aspil_jax.learners.plan import Plan
from aspil_jax.training.outcome import Outcome

Diagnosis = dict[str, Accuracy]

_PROBE_INVERSE_PENALTY = 10.0  # scikit-learn's C, for features of unit length
_PROBE_ITERATIONS = 200


def diagnose(plan: Plan, task: int, outcome: Outcome) -> Diagnosis:
    """Returns the accuracies of the head, the nearest class mean and a linear probe.

    The probe reads old images that the method may not, so nothing here feeds back into training.
    """
    embedder, seen = functools.partial(embed, outcome), outcome.seen_classes
    features, logits, *_ = embedder(plan.curriculum.test_images(task).images)
    found: Diagnosis = dict.fromkeys(("old", "new", "head", "nearest_mean", "probe"))
    if outcome.architecture.names_classes:
        head = plan.scores(logits[:, :seen].argmax(1), task)
        found.update(old=head.old_accuracy, new=head.per_task[-1], head=head.accuracy)
    held = outcome.training_set
    if len(np.unique(held.labels)) == seen:
        no_means = np.zeros((seen, features.shape[1]), np.float32)
        means = unit_class_means(embedder(held.images).features, held.labels, no_means)
        nearest = Classifier(seen, means).logits(features, logits).argmax(1)
        found["nearest_mean"] = plan.scores(nearest, task).accuracy
    if plan.tasks[0] == 1 and seen > 1 and len(features):  # `learn` lacks the old images
        every = plan.curriculum.train.of_classes(0, seen)
        probed = _probe_predictions(embedder(every.images).features, every.labels, features)
        found["probe"] = plan.scores(probed, task).accuracy
    return found


def _probe_predictions(features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import LogisticRegression

    probe = LogisticRegression(max_iter=_PROBE_ITERATIONS)
    # These weights act as that C does, an argument that scikit-learn 1.10 deprecates.
    weights = np.full(len(labels), _PROBE_INVERSE_PENALTY)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return probe.fit(features, labels, weights).predict(queries)
