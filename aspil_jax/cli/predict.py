"""The command `aspil predict`."""

import itertools
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from aspil_jax.data.decoding import DecodedBatch, Decoder
from aspil_jax.data.folders import images_under
from aspil_jax.errors import InputError
from aspil_jax.inference.classifier import probabilities
from aspil_jax.inference.predictor import Predictor
from aspil_jax.report.gallery import MOST_IMAGES, Card, Gallery
from aspil_jax.report.page import escaped
from aspil_jax.report.predictions import WRITERS, Prediction
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import note, plural

_EXPLANATIONS = Gallery("Answers", "aspil predict --explain")


def run(flags: Namespace) -> None:
    paths = [Path(path).expanduser() for path in flags.paths]
    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"There is no file or folder {path}.")
    if page := flags.explain and Path(flags.explain).expanduser():
        _EXPLANATIONS.require_writable(page)
    runtime.tune_process()
    predictor = Predictor(model := Workdir(flags.workdir).snapshot(flags.task))
    threshold = None if flags.reject is None else predictor.threshold(flags.reject)
    decoder, top_k = Decoder(model.reading), min(flags.top_k, len(model.class_names))
    batches = decoder.batches((file, file) for file in images_under(paths))
    cards: list[Card] = []
    predictions = _predictions(predictor, batches, top_k, threshold, cards if page else None)
    if first := next(predictions, None):
        WRITERS[flags.format](itertools.chain([first], predictions), model.class_names, top_k)
    if page and first:
        _EXPLANATIONS.write(page, [], cards, predictor)
        note(f"Wrote {page}, which explains {plural(len(cards), 'answer')}.")
    decoder.report(flags.skip_unreadable)
    if not first:
        raise InputError(f"Found no image to name in {', '.join(flags.paths)}.")


def _predictions(
    predictor: Predictor,
    batches: Iterable[DecodedBatch[Path]],
    top_k: int,
    threshold: float | None,
    cards: list[Card] | None,
) -> Iterator[Prediction]:
    """Yields each image's answer, and adds the first few to any `cards`."""
    names = predictor.snapshot.class_names
    for pixels, paths, _ in batches:
        are_unknown = predictor.are_unknown(*(scored := predictor.of_pixels(pixels)), threshold)
        rows = zip(paths, scored.features, probabilities(scored.logits), are_unknown, strict=True)
        for path, features, row, is_unknown in rows:
            best = (-row).argsort(kind="stable")
            if cards is not None and len(cards) < MOST_IMAGES:
                ranking = ", ".join(f"<b>{escaped(names[i])}</b> {row[i]:.0%}" for i in best[:2])
                caption = f"Unknown; nearest to {ranking}" if is_unknown else ranking
                cards.append(Card(path, caption, features, best[0], best[:2][-1]))
            likeliest = [(names[i], float(row[i])) for i in best[:top_k]]
            yield Prediction(str(path), likeliest, is_unknown)
