"""Each command's flags. A function's docstring is the description in its command's `--help`.

It imports little, so that help and a mistyped flag need not wait for JAX.
"""

import inspect
from argparse import Namespace
from collections.abc import Callable, Sequence

from aspil_jax.cli import COMMANDS
from aspil_jax.cli.arguments import Parser
from aspil_jax.models.encoders import ENCODERS

_DATA = "a folder of class folders, or a list of paths and labels"
_CONFIG = "a config file, or a bundled one's name"


def parsed(command: str, argv: Sequence[str]) -> Namespace:
    read = _READERS[command]
    prog = "aspil" if command == "train" else f"aspil {command}"
    return read(Parser(prog, inspect.getdoc(read) or ""), argv)


def _with_columns(flags: Namespace) -> Namespace:
    given = {"data.path_column": flags.path_column, "data.label_column": flags.label_column}
    flags.overrides |= {name: value for name, value in given.items() if value}
    return flags


def _train(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Trains all tasks of a config. The same command again resumes, or prints the finished result.

    Set any config field with --config.NAME=VALUE, as in --config.method=icarl or
    --config.data.task_sizes="(10, 10, 5)".
    """
    commands = (f"\n  aspil {name:<10} {command.summary}" for name, command in COMMANDS.items())
    parser.description = f"{parser.description}\n\ncommands, each with its own --help:"
    parser.description += "".join(commands)
    parser.add_argument("--config", metavar="FILE", help=_CONFIG)
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/<config name>")
    parser.add_time_limit()
    parser.add_columns()
    group = parser.add_argument_group("several machines: start one process on each")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", metavar="N", type=int, help="how many there are")
    group.add_argument("--process_id", metavar="I", type=int, help="this one, from 0 to N - 1")
    if not (flags := _with_columns(parser.parse(argv))).config:
        parser.error("Give a config, as in --config=quickstart.py")
    return flags


def _learn(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Learns the class folders in --data as one more task. A new workdir starts a model.

    --data holds a folder for each class, or train/ beside val/ or test/, or is a CSV file of paths
    and labels. A known image under another class is moved there. Later calls go on with the stored
    config. --config.NAME=VALUE changes a training field from this task on, as in
    --config.train.epochs=20; the network stays as it was started.
    """
    parser.add_workdir()
    parser.add_argument("--data", metavar="DIR", help=_DATA)
    parser.add_argument(
        "--config", metavar="FILE", help="default: the stored one, or folder_encoder.py"
    )
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help=f"a new model's frozen encoder, in place of the default: {', '.join(ENCODERS)}, a "
        "Hugging Face repository or a folder; or none, to train a network from scratch",
    )
    parser.add_argument(
        "--sync", action="store_true", help="also removes what --data no longer holds"
    )
    parser.add_argument(
        "--ignore_edits",
        action="store_true",
        help="takes the labels as they are, even if that reverses a rename, merge or forget",
    )
    parser.add_skip_unreadable()
    parser.add_columns()
    flags = _with_columns(parser.parse(argv))
    if flags.encoder == "":
        parser.error("--encoder needs a name, as in --encoder=dinov2-small")
    if flags.encoder:
        flags.overrides["model.encoder"] = flags.encoder
    if not flags.data:
        parser.error("Give a folder of class folders, as in --data=photos")
    return flags


def _predict(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Names the class of each image file, or of each image under a folder."""
    parser.add_names("paths", "PATH", "an image, or a folder")
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--top_k", metavar="K", type=int, default=1, help="classes for each image")
    parser.add_format("csv")
    parser.add_argument("--explain", metavar="FILE.html", help="also writes a page that shows why")
    parser.add_reject(
        'answers "unknown" for untaught classes, and as --reject=SHARE for that share of the rest'
    )
    parser.add_skip_unreadable()
    flags = parser.parse_without_overrides(argv)
    if not flags.paths:
        parser.error("Give an image or a folder")
    if flags.top_k < 1:
        parser.error("--top_k must be 1 or more")
    return flags


def _evaluate(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Loads the snapshot of one task and scores it on a folder, or on the run's own test images.

    If a run's data set has moved since training, add --config.data.dir=DIR.
    """
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--data", metavar="DIR", help=_DATA)
    parser.add_format()
    parser.add_argument(
        "--average_flips", action="store_true", help="averages over each image and its mirror image"
    )
    parser.add_argument(
        "--mistakes", metavar="FILE.html", help="also writes a page of the wrongly named images"
    )
    parser.add_skip_unreadable()
    parser.add_columns()
    flags = _with_columns(parser.parse_without_overrides(argv, but="data.layout"))
    if flags.data == "":
        parser.error("--data needs a folder")
    if flags.mistakes is not None and not (flags.mistakes and flags.data):
        parser.error("--mistakes needs a file and --data, as in --data=photos --mistakes=page.html")
    return flags


def _classes(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Lists the classes that a model knows, with the task that brought each, and its images."""
    parser.add_workdir()
    parser.add_task()
    parser.add_format()
    return parser.parse_without_overrides(argv)


def _edit(parser: Parser, argv: Sequence[str], metavar: str, meaning: str) -> Namespace:
    parser.description = f"{parser.description}\n\nPut -- before a name that starts with a dash."
    parser.add_names("names", metavar, meaning)
    parser.add_workdir()
    return parser.parse_without_overrides(argv)


def _rename(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Renames a class."""
    flags = _edit(parser, argv, "NAME", "the old name, and then the new one")
    if len(flags.names) != 2:
        parser.error("Give the old name and the new one")
    return flags


def _merge(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Makes several classes one."""
    parser.add_argument("--into", metavar="NAME", help="a new name, or a class that joins them")
    flags = _edit(parser, argv, "CLASS", "a class to merge")
    if not flags.into or not flags.names:
        parser.error("Give a name and the classes, as in --into=seat chair stool")
    return flags


def _forget(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Removes classes or single images. Later calls of learn skip them."""
    return _edit(parser, argv, "CLASS|FILE", "a class or an image file to remove")


def _undo(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Steps back over the last task or edit. `redo` takes it back."""
    parser.add_workdir()
    return parser.parse_without_overrides(argv)


def _redo(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Takes back the last undo."""
    return _undo(parser, argv)


def _prune(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Deletes old and undone snapshots. The model and its results stay."""
    parser.add_workdir()
    parser.add_argument(
        "--keep", metavar="N", type=int, default=1, help="default: 1; undo needs 2 or more"
    )
    return parser.parse_without_overrides(argv)


def _export(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Writes the model, without its free channels, as one file.

    A name that ends in .onnx gives ONNX, for onnxruntime. Any other file needs only jax.
    """
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--out", metavar="FILE", help="the file to write")
    parser.add_reject("the share of taught images that its output `unknown` may flag")
    parser.add_argument("--int8", action="store_true", help="ONNX at under a third of the size")
    parser.add_argument(
        "--data", metavar="DIR", help="images on which to compare its answers with the model's"
    )
    parser.add_skip_unreadable()
    if not (flags := parser.parse_without_overrides(argv)).out:
        parser.error("Give the file to write, as in --out=model.onnx")
    if flags.data == "":
        parser.error("--data needs a folder")
    return flags


def _report(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Writes one HTML page of tables and figures for one run or many, and prints its first table.

    Runs that differ only in seed become mean and deviation. It needs no data set.
    """
    parser.add_argument("runs", metavar="DIR", nargs="*", help="a workdir, or a folder of them")
    parser.add_argument("--out", metavar="DIR", default="report", help="default: report")
    parser.add_task()
    flags = parser.parse_without_overrides(argv)
    if not flags.runs or not all([*flags.runs, flags.out]):
        parser.error("Give the runs and a folder, as in runs/aspil runs/icarl --out=report")
    return flags


def _sweep(parser: Parser, argv: Sequence[str]) -> Namespace:
    """Trains many runs, and prints one table of them.

    With NAME, they are those of one of the paper's tables or figures. With --config and --methods,
    it compares methods on any config, paired by seed and class order.

    The same command again resumes. The paper's sweeps in one workdir share the runs that they have
    in common. Any --config.NAME=VALUE goes to every run, as in --config.data.dir=DIR.
    """
    from aspil_jax.sweeps.catalogue import all_sweeps  # slow to import
    from aspil_jax.sweeps.protocols import SIZES

    listing = "".join(f"\n  {name:<13}{sweep.title}" for name, sweep in all_sweeps().items())
    parser.description = f"{parser.description}\n\nsweeps:{listing}"
    parser.add_argument("--seeds", metavar="N,N", default="0", help="default: 0")
    parser.add_argument("--orders", metavar="N,N", help="values of data.order_seed")
    parser.add_argument(
        "--against",
        metavar="RUN",
        help="adds paired differences from this row; with --methods, the first is the default",
    )
    parser.add_argument(
        "--workdir", metavar="DIR", default="runs/sweeps", help="default: runs/sweeps"
    )
    parser.add_time_limit()
    paper = parser.add_argument_group("one of the paper's tables")
    paper.add_argument("name", metavar="NAME", nargs="?", help="one of the sweeps above")
    paper.add_argument("--protocol", choices=SIZES, help="default: full, which needs a GPU")
    paper.add_argument("--only", metavar="RUN,RUN", help="trains and shows only these rows")
    comparison = parser.add_argument_group("a comparison on any config")
    comparison.add_argument("--config", metavar="FILE", help=_CONFIG)
    comparison.add_argument("--methods", metavar="A,B")
    flags = parser.parse(argv)
    compares = any((flags.config, flags.methods))
    if compares and any((flags.name, flags.protocol, flags.only)):
        parser.error("NAME, --protocol and --only cannot go with --config and --methods")
    if not flags.workdir or not (flags.config and flags.methods if compares else flags.name):
        parser.error("Name a sweep, as in table8, or give --config=FILE and --methods=A,B")
    return flags


_READERS: dict[str, Callable[[Parser, Sequence[str]], Namespace]] = {
    "train": _train,
    "learn": _learn,
    "predict": _predict,
    "eval": _evaluate,
    "classes": _classes,
    "rename": _rename,
    "merge": _merge,
    "forget": _forget,
    "undo": _undo,
    "redo": _redo,
    "prune": _prune,
    "export": _export,
    "report": _report,
    "sweep": _sweep,
}
