"""A model's classes as they are now, beside the history of the tasks that taught them.

`results.json` keeps each task as it was taught. An edit adds to its `edits`, and changes only the
keys that describe the model now.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

NewNames = Sequence[str | None]  # by label; equal names merge, and None forgets a class
EditRecord = Mapping[str, Any]  # one of the results' `edits`


class ClassTable(NamedTuple):
    """The classes by label. Labels follow the order of the tasks."""

    names: list[str]
    tasks: list[int]  # the one that brought each class

    @classmethod
    def of(cls, results: Mapping[str, Any]) -> "ClassTable":
        return cls(results["class_names"], results["class_tasks"])

    def edited(self, new_names: NewNames) -> tuple["ClassTable", np.ndarray]:
        """Returns the new table, and each old label's new one, which is -1 if it is forgotten.

        A merged class takes the place of the member that had its name, or else of the first.
        """
        places: dict[str, int] = {}
        for label, name in enumerate(new_names):
            if name is not None and (name not in places or name == self.names[label]):
                places[name] = label
        names = sorted(places, key=places.__getitem__)
        label_of = {name: label for label, name in enumerate(names)}
        new_labels = [-1 if name is None else label_of[name] for name in new_names]
        table = ClassTable(names, [self.tasks[places[name]] for name in names])
        return table, np.array(new_labels, np.int32)


def after_edits(names: Sequence[str], edits: Iterable[EditRecord]) -> tuple[list[str], np.ndarray]:
    """Returns the classes that the edits leave, and each old label's new one, or else -1."""
    table, labels = ClassTable(list(names), [0] * len(names)), np.arange(len(names))
    for edit in edits:
        table, new_labels = table.edited([edit["classes"].get(name, name) for name in table.names])
        labels = np.append(new_labels, -1)[labels]
    return table.names, labels


def former_names(edits: Iterable[EditRecord]) -> dict[str, list[str | None]]:
    """Returns what each renamed, merged or forgotten class has become, the latest first.

    A name has several such classes if it was used again. None stands for a forgotten one.
    """
    former: dict[str, list[str | None]] = {}
    for edit in edits:
        # A class that left with its files may come back with them, under the name that it had.
        changes, by_files = edit["classes"], edit["by_files"]
        changes = {old: new for old, new in changes.items() if new or not by_files}
        former = {
            name: [changes.get(one, one) for one in now]
            for name, now in former.items()
            if name not in edit["reversed"]
        }
        for name, new in {} if by_files else changes.items():
            former[name] = [new, *former.get(name, ())]
    return former


def classes_meant(
    class_names: Sequence[str],
    former: Mapping[str, Sequence[str | None]],
    sightings: Iterable[tuple[str, Iterable[str | None]]],
) -> dict[str, str | None]:
    """Returns the class that each name stands for, or None if that is forgotten.

    Each sighting is an image's given name, with the classes under which the model has it. They
    decide for a name that has been used for several classes.
    """
    votes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for name, classes in sightings:
        votes[name].update(classes)
    current = set(class_names)
    return {
        name: max(
            [name] * (name in current) + [*former.get(name, ())] or [name], key=seen.__getitem__
        )
        for name, seen in votes.items()
    }


def tasks_of_classes(task_sizes: Sequence[int]) -> list[int]:
    return [task for task, size in enumerate(task_sizes, 1) for _ in range(size)]
