"""Trains all tasks of a config. The same command again resumes, or prints the finished result.

Set any config field with --config.NAME=VALUE, as in --config.method=icarl or
--config.data.task_sizes="(10, 10, 5)".
"""

from collections.abc import Sequence
from pathlib import Path

from aspil_jax.cli import COMMANDS, cluster
from aspil_jax.cli.arguments import Parser
from aspil_jax.config.files import load_config
from aspil_jax.config.values import with_overrides
from aspil_jax.experiment.run import train
from aspil_jax.report.text import summary
from aspil_jax.storage.workdir import CURVE_FILE, RESULTS_FILE
from aspil_jax.system import processes
from aspil_jax.system.terminal import printable


def run(argv: Sequence[str]) -> None:
    commands = (f"  aspil {name:<10} {command.summary}\n" for name, command in COMMANDS.items())
    parser = Parser("aspil", f"{__doc__}\ncommands, each with its own --help:\n{''.join(commands)}")
    parser.add_argument("--config", metavar="FILE", help="a config file, or a bundled one's name")
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/<config name>")
    parser.add_time_limit()
    cluster.add_flags(parser)
    flags, overrides = parser.parse(argv)
    if not flags.config:
        parser.error("Give a config, as in --config=quickstart.py")
    config = with_overrides(load_config(flags.config), overrides)
    workdir = Path(flags.workdir or Path("runs", Path(flags.config).stem))
    cluster.join(parser, flags)
    results = train(config, workdir, time_limit=flags.time_limit)
    if processes.is_first():
        print(summary(results))
        saved = f"{RESULTS_FILE}, {CURVE_FILE}, checkpoints/, tensorboard/"
        print(f"Saved in {printable(workdir)}: {saved}")
