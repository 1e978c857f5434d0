"""The command `aspil learn`."""

from argparse import Namespace

from aspil_jax.config.files import load_config
from aspil_jax.photos.learn import add_task
from aspil_jax.photos.lesson import Request
from aspil_jax.report.text import summary
from aspil_jax.system import runtime


def run(flags: Namespace) -> None:
    runtime.tune_process()
    config = load_config(flags.config) if flags.config else None
    request = Request(flags.data, None, flags.skip_unreadable, flags.sync, flags.ignore_edits)
    snapshot = add_task(flags.workdir, request, config, flags.overrides)
    print(summary(snapshot.results, with_intervals=True))
