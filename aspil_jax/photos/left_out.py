"""Answers a head's own images as if it had not been taught them."""

import numpy as np

from aspil_jax.data.images import same_images
from aspil_jax.data.photo_groups import grouping, shares_of
from aspil_jax.heads.calibration import best_scale
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.head import solved
from aspil_jax.heads.leave_out import MOST_LEFT_OUT
from aspil_jax.inference.answers import Answers
from aspil_jax.photos.edits import settings_of
from aspil_jax.storage.snapshots import HeadSnapshot, TaskSnapshot

_IMAGES_AT_A_TIME = 1024


def without_themselves(answers: Answers, snapshot: TaskSnapshot) -> tuple[Answers, int]:
    """Answers each taught image again, by a head fitted without its group, and counts those.

    A head gives back most of the labels that it was fitted to, the wrong ones too.
    """
    if not isinstance(snapshot, HeadSnapshot):
        return answers, 0
    held_out_set, memory = snapshot.held_out_set, snapshot.memory
    images = Distinct.of(memory, grouping(held_out_set, memory).of_memory if held_out_set else None)
    tested, scores = solved(settings_of(snapshot), images, snapshot.basis, MOST_LEFT_OUT).left_out
    parts = np.array_split(answers.features, 1 + len(answers.features) // _IMAGES_AT_A_TIME)
    places = np.concatenate([same_images(part, images.features[tested]) for part in parts])
    shares = shares_of(labels := images.labels[tested], images.groups[tested])
    scale = best_scale(scores, labels, shares) if len(labels) else 1.0
    logits = scale * scores[places[places >= 0]]
    return answers.with_logits(places >= 0, logits), len(logits)
