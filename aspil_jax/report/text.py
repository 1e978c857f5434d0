"""Results as lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from aspil_jax.incremental.metrics import HELD_OUT, LEFT_OUT, Interval
from aspil_jax.system.terminal import columns, padded, plural, printable

_KEY = "In brackets: a 95% interval, and the number of images. Near copies count as one."
_FROM_THE_TAUGHT_PHOTOS = (
    "These {} images come from the photos that you taught, so this is the accuracy on more of the "
    "same kind. Photos from another day, place or camera may score far lower. To measure that, put "
    "some in val/ beside train/, or give them to `aspil eval --data`."
)
_MOST_NAMED_CHANGES = 5


def percent(value: float | None) -> str:
    return "     -" if value is None else f"{value:6.2f}"


def _bracket(interval: Interval | None) -> str:
    if not interval:
        return ""
    return f" ({interval['low']:.0f}-{interval['high']:.0f}, n={interval['images']})"


def _caveat(scored_on: str) -> list[str]:
    return [_FROM_THE_TAUGHT_PHOTOS.format(scored_on)] * (scored_on in (LEFT_OUT, HELD_OUT))


def _intervals(results: Mapping[str, Any], task: int) -> Mapping[str, Interval | None]:
    """Returns the task's intervals by name, or none if the run has no record of them."""
    return results["intervals"][task - 1] or {}


def task_line(results: Mapping[str, Any], task: int, with_intervals: bool = False) -> str:
    intervals = _intervals(results, task) if with_intervals else {}
    values = {
        "old": results["old_accuracy"][task - 1],
        "new": results["accuracy_matrix"][task - 1][-1],
        "overall": results["accuracy"][task - 1],
    }
    figures = (f"  {k} {percent(value)}{_bracket(intervals.get(k))}" for k, value in values.items())
    return (
        f"After task {task:>2} ({results['classes_known'][task - 1]:>3} classes):{''.join(figures)}"
    )


def diagnosis_line(task: int, stage: str, found: Mapping[str, float | None]) -> str:
    figures = (f"  {name.replace('_', ' ')} {percent(value)}" for name, value in found.items())
    return f"Task {task:>2}, after {stage + ':':<12}{''.join(figures)}"


def summary(results: Mapping[str, Any], with_intervals: bool = False) -> str:
    """Returns the accuracy after each task, with the edits that came between the tasks."""
    lines, kinds = [], results["scored_on_by_task"]
    for task in range(1, (last := len(results["task_sizes"])) + 1):
        if (kind := kinds[task - 1]) not in kinds[max(task - 2, 0) : task - 1]:
            lines.append(f"{results['method']}, accuracy in percent on the {kind} images")
        lines.append(task_line(results, task, with_intervals))
        edits = [edit for edit in results["edits"] if edit["after_task"] == task]
        lines += [f"Then: {printable(edit_in_words(edit))}" for edit in edits]
    overall = _intervals(results, last).get("overall") if with_intervals else None
    lines += [
        f"Average accuracy: {percent(results['average_accuracy'])}",
        f"Last accuracy:    {percent(results['final_accuracy'])}{_bracket(overall)}",
        f"Forgetting:       {percent(results['forgetting'])}",
    ]
    if overall:
        lines += [f"Calibration error:{percent(results['calibration_error'][-1])}", _KEY]
        lines += _caveat(kinds[-1])
    return "\n".join(lines)


def edit_in_words(edit: Mapping[str, Any]) -> str:
    gone = "dropped" if edit["by_files"] else "forgotten"
    changes = [
        f"{old!r} was {gone}" if new is None else f"{old!r} became {new!r}"
        for old, new in edit["classes"].items()
    ]
    if len(changes) > _MOST_NAMED_CHANGES:
        changes = [f"{len(changes):,} classes changed"]
    counts = {what: edit[f"{what}_images"] for what in ("moved", "removed")}
    images = [f"{plural(count, 'image')} {what}" for what, count in counts.items() if count]
    return ", ".join(images + changes) or "its validation images or settings changed"


def latest_change(results: Mapping[str, Any]) -> str:
    """Returns the task or the edit that made a snapshot, as a phrase."""
    task, edits = len(results["task_sizes"]), results["edits"]
    if edits and edits[-1]["after_task"] == task:
        return f"the edit in which {printable(edit_in_words(edits[-1]))}"
    return f"task {task}"


def evaluation_table(evaluation: Mapping[str, Any]) -> str:
    intervals = evaluation["intervals"]
    rows = [("overall", evaluation["accuracy"], intervals["accuracy"])]
    for task, value in enumerate(evaluation["per_task"]):
        rows.append((f"task {task + 1}", value, intervals["per_task"][task]))
    for name, value in evaluation["per_class"].items():
        rows.append((f"class {printable(name)}", value, intervals["per_class"][name]))
    width = max(columns(label) for label, *_ in rows)
    heading = (
        f"The model after task {evaluation['task']}, accuracy in percent on "
        f"{evaluation['images']} {evaluation['scored_on']} images"
    )
    lines = (
        f"{padded(name, width)}  {percent(value)}{_bracket(ends)}" for name, value, ends in rows
    )
    return "\n".join([heading, *lines, _KEY, *_caveat(evaluation["scored_on"])])


def classes_table(classes: Sequence[Mapping[str, Any]]) -> str:
    lines = (f"{one['task']:>4}  {one['images']:>6}  {printable(one['name'])}" for one in classes)
    return "\n".join(["task  images  class", *lines])
