"""What any model is to learn: a config, and its data divided into tasks."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.data.held_out import HeldOutSet
from aspil_jax.data.tasks import Curriculum
from aspil_jax.incremental.metrics import Answered
from aspil_jax.inference.encoding import Encoding
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.storage.snapshots import MadeBy, TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.runtime import cache_folder


@dataclasses.dataclass(frozen=True)
class Course:
    config: ConfigDict
    curriculum: Curriculum
    command: MadeBy
    encoding: Encoding | None  # if set, the curriculum holds its features in place of images

    @property
    def tasks(self) -> range:
        return range(self.curriculum.first_task, len(self.curriculum.task_sizes) + 1)

    def answered(self, logits: np.ndarray, task: int) -> Answered:
        """Pairs the logits of the task's test images with all that is needed to score them."""
        curriculum = self.curriculum
        labels = curriculum.test.labels[curriculum.test.labels < curriculum.classes_after(task)]
        full_counts = curriculum.held_out_set.held_out_counts if curriculum.held_out_set else None
        return Answered(logits, labels, curriculum.scored_on, curriculum.test_shares, full_counts)

    def held_out_set_after(self, task: int) -> HeldOutSet | None:
        if task < self.tasks[-1]:
            return None
        return self.curriculum.final_held_out_set(self.config.data.kept_validation)


def encoding_of(
    config: ConfigDict,
    saved: TaskSnapshot | None,
    cache: Path | None = None,
    deadline: float = math.inf,
) -> Encoding | None:
    """Returns the config's encoder, ready to run. A `saved` model's own copy needs no download."""
    if not config.model.encoder:
        return None
    encoder = saved.encoder if saved else None
    encoder = encoder or load_encoder(config.model.encoder, config.data.image_size)
    return Encoding(encoder, config.train.precision, cache, deadline)


def feature_cache_of(config: ConfigDict, folder: Workdir) -> Path:
    """Returns the folder for an experiment's features. A user's own stay in the workdir."""
    is_private = config.data.name == "folders"
    return folder.checkpoints.feature_cache if is_private else cache_folder() / "features"
