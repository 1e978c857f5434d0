"""Loads the snapshot of one task and scores it on a folder, or on the run's own test images.

If a run's data set has moved since training, add --config.data.dir=DIR.
"""

import json
from collections.abc import Sequence
from typing import Any

from aspil_jax.cli.arguments import Parser
from aspil_jax.config.values import resolve, resolve_stored, with_overrides
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.experiment.plan import encoding_of
from aspil_jax.incremental.metrics import LEFT_OUT, Scores
from aspil_jax.inference.classifier import class_scores
from aspil_jax.inference.embedder import Embedder
from aspil_jax.inference.model import Model, evaluation_record
from aspil_jax.report.text import evaluation_table
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil eval", __doc__)
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--data", metavar="DIR", help="a folder of class folders")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    parser.add_skip_unreadable()
    flags = parser.parse_without_overrides(argv)
    if flags.data == "":
        parser.error("--data needs a folder")
    runtime.tune_process()
    workdir = Workdir(flags.workdir)
    snapshot = workdir.snapshot(flags.task)
    if flags.data:
        scored = Model(snapshot).evaluate(flags.data, skip_unreadable=flags.skip_unreadable)
    else:
        scored = _on_its_own_images(workdir, snapshot, flags.data_dir)
    print(json.dumps(scored, indent=2) if flags.format == "json" else evaluation_table(scored))


def _on_its_own_images(
    workdir: Workdir, snapshot: TaskSnapshot, data_dir: str | None
) -> dict[str, Any]:
    if snapshot.results["scored_on"] == LEFT_OUT:  # the model has since been fitted to all of them
        assert snapshot.confusion is not None
        return evaluation_record(
            snapshot, Scores.of_confusion(snapshot.confusion, snapshot.task_sizes), LEFT_OUT
        )
    if snapshot.command == "learn":
        assert snapshot.held_out_set is not None
        test, full_counts, _ = snapshot.held_out_set
    else:
        config = resolve_stored(snapshot.config)
        moved = {} if data_dir is None else {"data.dir": data_dir}
        config.data.dir = resolve(with_overrides(workdir.stored_config(), moved)).data.dir
        curriculum = load_curriculum(
            config.data, snapshot.encoder.shape.side if snapshot.encoder else 0
        )
        curriculum.require_classes(snapshot.results["class_names"])
        test, full_counts = curriculum.test_images(snapshot.task), None
        if encoding := encoding_of(config, snapshot):
            test = test._replace(images=encoding.with_progress(test.images))
    features, logits, *_ = Embedder(snapshot.architecture, snapshot.variables)(test.images)
    classes = sum(snapshot.task_sizes)
    predicted = class_scores(features, logits, classes, snapshot.class_means).argmax(1)
    scores = Scores.of(predicted, test.labels, snapshot.task_sizes, full_counts)
    return evaluation_record(snapshot, scores, snapshot.results["scored_on"])
