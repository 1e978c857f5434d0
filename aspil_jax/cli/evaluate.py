"""The command `aspil eval`."""

import json
from argparse import Namespace
from pathlib import Path

from aspil_jax.config.values import default_config, with_overrides
from aspil_jax.experiment.stored_evaluation import averaging_flips, evaluation_without_data
from aspil_jax.inference.answers import answers_on
from aspil_jax.inference.predictor import Predictor
from aspil_jax.photos.left_out import without_themselves
from aspil_jax.report import mistakes
from aspil_jax.report.text import evaluation_table
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import note, plural


def run(flags: Namespace) -> None:
    data = with_overrides(default_config(), flags.overrides).data
    if page := flags.mistakes and Path(flags.mistakes).expanduser():
        mistakes.MISTAKES.require_writable(page)
    runtime.tune_process()
    workdir = Workdir(flags.workdir)
    snapshot = workdir.snapshot(flags.task)
    if flags.average_flips:
        snapshot = averaging_flips(snapshot)
    if flags.data:
        how = data.layout, data.path_column, data.label_column
        answers = answers_on(
            predictor := Predictor(snapshot), flags.data, None, flags.skip_unreadable, *how
        )
        scored = answers.record(snapshot)
    else:
        scored = evaluation_without_data(workdir, snapshot, flags.data_location | flags.overrides)
    print(json.dumps(scored, indent=2) if flags.format == "json" else evaluation_table(scored))
    if page:
        answers, left_out = without_themselves(answers, snapshot)
        count = mistakes.write_mistakes(page, answers, predictor, left_out)
        note(f"Wrote {page}, with {plural(count, 'mistake')}.")
