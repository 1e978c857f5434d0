"""Learns the class folders in --data as one more task. A new workdir starts a model.

--data holds a folder for each class, or train/ beside val/ or test/, or is a CSV file of paths and
labels. A known image under another class is moved there. Later calls go on with the stored
config. --config.NAME=VALUE changes a training field from this task on, as in
--config.train.epochs=20; the network stays as it was started.
"""

from collections.abc import Sequence

from aspil_jax.cli.arguments import Parser
from aspil_jax.config.files import load_config
from aspil_jax.experiment.learn import add_task
from aspil_jax.models.encoders import ENCODERS
from aspil_jax.report.text import summary


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil learn", __doc__)
    parser.add_workdir()
    parser.add_argument("--data", metavar="DIR", help="a folder of class folders, or a CSV file")
    parser.add_argument("--config", metavar="FILE", help="default: the stored one, or folder.py")
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help=f"starts from a frozen pretrained encoder: {', '.join(ENCODERS)}, a Hugging Face "
        "repository, or a folder",
    )
    parser.add_skip_unreadable()
    flags, overrides = parser.parse(argv)
    if flags.encoder == "":
        parser.error("--encoder needs a name, as in --encoder=dinov2-small")
    if flags.encoder:
        overrides["model.encoder"] = flags.encoder
    if not flags.data:
        parser.error("Give a folder of class folders, as in --data=photos")
    config = load_config(flags.config) if flags.config else None
    snapshot = add_task(flags.workdir, flags.data, None, config, overrides, flags.skip_unreadable)
    print(summary(snapshot.results, with_intervals=True))
