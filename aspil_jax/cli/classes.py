"""Lists the classes that a model knows, with the task that brought each, and its images."""

import json
from collections.abc import Sequence

from aspil_jax.cli.arguments import Parser
from aspil_jax.incremental.class_table import ClassTable
from aspil_jax.report.text import classes_table
from aspil_jax.storage.workdir import Workdir


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil classes", __doc__)
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--format", choices=("table", "json"), default="table")
    flags = parser.parse_without_overrides(argv)
    snapshot = Workdir(flags.workdir).snapshot(flags.task)
    rows = zip(*ClassTable.of(snapshot.results), snapshot.given_counts.tolist(), strict=True)
    classes = [{"name": name, "task": task, "images": images} for name, task, images in rows]
    print(json.dumps(classes, indent=2) if flags.format == "json" else classes_table(classes))
