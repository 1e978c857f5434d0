"""The command `aspil classes`."""

import json
from argparse import Namespace

from aspil_jax.incremental.class_table import ClassTable
from aspil_jax.report.text import classes_table
from aspil_jax.storage.workdir import Workdir


def run(flags: Namespace) -> None:
    snapshot = Workdir(flags.workdir).snapshot(flags.task)
    rows = zip(*ClassTable.of(snapshot.results), snapshot.given_counts.tolist(), strict=True)
    classes = [{"name": name, "task": task, "images": images} for name, task, images in rows]
    print(json.dumps(classes, indent=2) if flags.format == "json" else classes_table(classes))
