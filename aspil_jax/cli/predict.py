"""Names the class of each image file, or of each image under a folder."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from aspil_jax.cli.arguments import Parser
from aspil_jax.data.decoding import Decoder
from aspil_jax.data.folders import images_under
from aspil_jax.errors import InputError
from aspil_jax.inference.model import Model, load
from aspil_jax.report.predictions import WRITERS, Prediction
from aspil_jax.system import runtime


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil predict", __doc__)
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder")
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--top_k", metavar="K", type=int, default=1, help="classes for each image")
    parser.add_argument("--format", choices=WRITERS, default="table")
    parser.add_skip_unreadable()
    flags = parser.parse_without_overrides(argv)
    paths = [Path(path).expanduser() for path in flags.paths]
    if not paths:
        parser.error("Give an image or a folder")
    if flags.top_k < 1:
        parser.error("--top_k must be 1 or more")
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
    runtime.tune_process()
    model = load(flags.workdir, flags.task)
    decoder, top_k = Decoder(model.image_shape), min(flags.top_k, len(model.class_names))
    predictions = _predictions(model, decoder, images_under(paths), top_k)
    if first := next(predictions, None):
        WRITERS[flags.format](itertools.chain([first], predictions), model.class_names, top_k)
    decoder.report(flags.skip_unreadable)
    if not first:
        raise InputError(f"Found no image to name in {', '.join(flags.paths)}.")


def _predictions(
    model: Model, decoder: Decoder, files: Iterable[Path], top_k: int
) -> Iterator[Prediction]:
    for pixels, paths in decoder.batches((file, file) for file in files):
        for path, row in zip(paths, model.predict_proba(pixels), strict=True):
            best = (-row).argsort(kind="stable")[:top_k]
            yield Prediction(str(path), [(model.class_names[i], float(row[i])) for i in best])
