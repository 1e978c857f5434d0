"""A model's classes as they are now, beside the history of the tasks that taught them.

`results.json` keeps each task as it was taught. An edit adds to its `edits`, and changes only the
keys that describe the model now.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

NewNames = Sequence[str | None]  # by label; equal names merge, and None forgets a class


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


def tasks_of_classes(task_sizes: Sequence[int]) -> list[int]:
    return [task for task, size in enumerate(task_sizes, 1) for _ in range(size)]
