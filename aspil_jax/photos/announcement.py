"""What `learn` says before it learns."""

import collections
from collections.abc import Collection
from pathlib import Path

import numpy as np

from aspil_jax.learners.course import Course
from aspil_jax.photos.filing import Filing
from aspil_jax.system.terminal import bulleted, note, plural

NOTHING_NEW = (
    "The model has already learned all that it takes of these images, so nothing changed. To learn "
    "them again with other settings, first run `aspil undo`."
)


def tell_changes(filing: Filing, dropped: Collection[str]) -> None:
    """Says how the images compare with those of a saved model."""
    if edited := [
        f"{name} is {now}" for name, now in filing.meant.items() if now not in (name, None)
    ]:
        note(f"These names follow your edits, unless you add --ignore_edits:{bulleted(edited)}")
    if skipped := collections.Counter(one.filed.name for one in filing.forgotten):
        note(
            f"Skipped {plural(skipped.total(), 'image')} as forgotten. To teach them again, give "
            "them alone, with --ignore_edits."
            + bulleted(f"{count} of {name}" for name, count in sorted(skipped.items()))
        )
    if moves := collections.Counter((one.entry.name, one.name) for one in filing.moved):
        lines = sorted(
            f"{n} from {old} to {new or 'a forgotten class'}" for (old, new), n in moves.items()
        )
        note(f"Moved {plural(len(filing.moved), 'known image')} to another class:{bulleted(lines)}")
    if filing.overruled:
        note(
            f"Left {plural(filing.overruled, 'image')} in the class to which an earlier call moved "
            "them. To take them as they are filed here, add --ignore_edits."
        )
    if filing.removed:
        note(f"Removed {plural(filing.removed, 'image')} that the data no longer holds.")
    if dropped:
        note(f"These classes are left empty, and are dropped:{bulleted(sorted(dropped))}")
    if filing.unscored:
        images = plural(filing.unscored, "validation image")
        note(f"Not scoring {images} that the network has trained on.")
    if filing.incoming and filing.repeated:
        note(f"Skipped {plural(filing.repeated, 'image')} that the model was given before.")


def announcement(course: Course, workdir: Path) -> str:
    """Returns a list of the task's classes, so that a wrong folder or a misspelling shows."""
    curriculum, task = course.curriculum, course.tasks[0]
    labels, counts = np.unique_counts(curriculum.train.labels)
    classes = [
        f"{curriculum.class_names[label]}: {count}"
        + (", a known class" if label < curriculum.classes_after(task - 1) else "")
        for label, count in zip(labels, counts, strict=True)
    ]
    start = f"Starting a new model in {workdir}. " if task == 1 else ""
    images = plural(counts.sum(), "training image")
    return f"{start}Task {task} has {images}{':' if classes else '.'}{bulleted(classes)}"
