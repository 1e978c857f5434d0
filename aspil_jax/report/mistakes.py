"""One self-contained page of the images that a model names wrongly."""

import collections
from pathlib import Path

import numpy as np

from aspil_jax.inference.answers import Answers
from aspil_jax.inference.predictor import Predictor
from aspil_jax.report.gallery import MOST_IMAGES, Card, Gallery
from aspil_jax.report.page import escaped
from aspil_jax.report.tables import Cell, Table, as_html
from aspil_jax.system.terminal import plural

MISTAKES = Gallery("Mistakes", "aspil eval --mistakes")

_MOST_PAIRS = 10


def write_mistakes(file: Path, answers: Answers, predictor: Predictor, left_out: int) -> int:
    """Writes the page, and returns the number of mistakes.

    `left_out` counts the images that were answered by a head fitted without them.
    """
    snapshot = predictor.snapshot
    wrong = np.flatnonzero(answers.predicted != answers.labels)
    wrong = wrong[np.argsort(-answers.probabilities[wrong], stable=True)]
    lines = [
        f"<p>The model after task {snapshot.task} disagrees with the label of {len(wrong):,} of "
        f"{plural(len(answers.labels), 'image')}."
    ]
    if left_out:
        lines.append(
            f"It was taught {left_out:,} of these images, and answers each as if that one had "
            "been left out, so that a wrong label shows."
        )
    if len(wrong):
        lines += [
            "If a label is wrong, move the file to the right class, and give that folder to "
            "<code>aspil learn</code> again.</p>",
            as_html(_confused_pairs(answers, wrong, snapshot.class_names)),
            f"<h2>{plural(min(len(wrong), MOST_IMAGES), 'mistake')}, most confident first</h2>",
        ]
    cards = [_card(answers, place, snapshot.class_names) for place in wrong[:MOST_IMAGES]]
    MISTAKES.write(file, lines, cards, predictor)
    return len(wrong)


def _confused_pairs(answers: Answers, wrong: np.ndarray, names: list[str]) -> Table:
    pairs = collections.Counter(zip(answers.labels[wrong], answers.predicted[wrong], strict=True))
    sizes = np.bincount(answers.labels)
    rows: list[list[Cell]] = [
        [names[given], names[predicted], count, int(sizes[given])]
        for (given, predicted), count in pairs.most_common(_MOST_PAIRS)
    ]
    return Table(
        "pairs", "The pairs most confused", ["Given", "Predicted", "Images", "Out of"], rows
    )


def _card(answers: Answers, place: int, names: list[str]) -> Card:
    given, predicted = answers.labels[place], answers.predicted[place]
    caption = (
        f"Given: <b>{escaped(names[given])}</b><br>Predicted: <b>{escaped(names[predicted])}</b>, "
        f"{answers.probabilities[place]:.0%}"
    )
    return Card(answers.sources[place], caption, answers.features[place], predicted, given)
