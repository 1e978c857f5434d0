"""Solves a saved closed-form head again, from the features that its snapshot keeps."""

import numpy as np

from aspil_jax.config.values import resolve_stored
from aspil_jax.incremental.leave_one_out import same_images
from aspil_jax.inference.answers import Answers
from aspil_jax.methods import declare_method
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.training.outcome import Outcome, Solution

_IMAGES_AT_A_TIME = 1024


def solved_again(snapshot: TaskSnapshot) -> Solution:
    solve = declare_method(resolve_stored(snapshot.config)).solve
    classes = len(snapshot.class_names)
    assert solve
    return solve(Outcome(snapshot.architecture, None, snapshot.memory, 0, 0, classes, None))


def without_themselves(answers: Answers, snapshot: TaskSnapshot) -> tuple[Answers, int]:
    """Answers each taught image again, by a head fitted without it, and counts those images.

    A head gives back most of the labels that it was fitted to, the wrong ones too.
    """
    if answers.features is None:
        return answers, 0
    solution = solved_again(snapshot)
    parts = np.array_split(answers.features, 1 + len(answers.features) // _IMAGES_AT_A_TIME)
    places = np.concatenate([same_images(part, solution.left_out.images) for part in parts])
    is_taught = places >= 0
    logits = solution.left_out_logits[places[is_taught]]
    return answers.with_logits(is_taught, logits), len(logits)
