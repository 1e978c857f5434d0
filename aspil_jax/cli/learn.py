"""The command `aspil learn`."""

from argparse import Namespace

from aspil_jax.config.files import load_config
from aspil_jax.photos.learn import add_task
from aspil_jax.report.text import summary
from aspil_jax.system import runtime


def run(flags: Namespace) -> None:
    runtime.tune_process()
    config = load_config(flags.config) if flags.config else None
    snapshot = add_task(
        flags.workdir, flags.data, None, config, flags.overrides, flags.skip_unreadable
    )
    print(summary(snapshot.results, with_intervals=True))
