"""What `learn` says before it trains."""

from pathlib import Path

import numpy as np

from aspil_jax.learners.plan import Plan
from aspil_jax.system.terminal import bulleted, plural

_ENCODER_HINT = "Starting with --encoder=dinov2-small instead is usually faster and more accurate."
_MIRROR_HINT = (
    "Training mirrors the images. If left and right tell your classes apart, add "
    "--config.data.flip=false."
)


def announcement(plan: Plan, workdir: Path) -> str:
    """Returns a list of the task's classes, so that a wrong folder or a misspelling shows."""
    curriculum, task, data = plan.curriculum, plan.tasks[0], plan.config.data
    labels, counts = np.unique(curriculum.train.labels, return_counts=True)
    classes = [
        f"{curriculum.class_names[label]}: {count}"
        + (", a known class" if label < curriculum.classes_after(task - 1) else "")
        for label, count in zip(labels, counts, strict=True)
    ]
    start = f"Starting a new model in {workdir}. " if task == 1 else ""
    cap = ", capped by data.train_per_class" if data.train_per_class in counts else ""
    images = plural(counts.sum(), "training image")
    lines = [f"{start}Task {task} has {images}{cap}:{bulleted(classes)}"]
    if data.flip and (plan.adaptation or (not plan.encoding and data.augment != "none")):
        lines.append(_MIRROR_HINT)
    if task == 1 and not plan.encoding:
        lines.append(_ENCODER_HINT)
    return "\n".join(lines)
