"""The default command, which trains all tasks of a config."""

from argparse import Namespace
from pathlib import Path

from aspil_jax.cli import cluster
from aspil_jax.config.files import load_config
from aspil_jax.config.values import with_overrides
from aspil_jax.experiment.run import run_experiment
from aspil_jax.learners.unread_settings import require_changes_read, require_file_read
from aspil_jax.report.text import summary
from aspil_jax.storage.workdir import CURVE_FILE, RESULTS_FILE, Workdir
from aspil_jax.system import processes, runtime
from aspil_jax.system.terminal import printable


def run(flags: Namespace) -> None:
    config = with_overrides(base := load_config(flags.config), flags.overrides)
    workdir = Path(flags.workdir or Path("runs", Path(flags.config).stem))
    cluster.join(flags)
    runtime.tune_process()
    if processes.on_first(Workdir(workdir).checkpoints.is_empty):  # else its stored config decides
        require_changes_read([base], [config], flags.overrides)
        require_file_read(base, [config])
    results = run_experiment(config, Workdir(workdir), flags.time_limit)
    if processes.is_first():
        print(summary(results))
        saved = f"{RESULTS_FILE}, {CURVE_FILE}, checkpoints/, tensorboard/"
        print(f"Saved in {printable(workdir)}: {saved}")
