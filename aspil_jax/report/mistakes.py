"""One self-contained page of the images that a model names wrongly."""

import base64
import collections
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from aspil_jax.data.decoding import Decoder
from aspil_jax.inference.answers import Answers
from aspil_jax.report.page import document, escaped
from aspil_jax.report.tables import Cell, Table, as_html
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.atomic import replacing, require_replaceable
from aspil_jax.system.terminal import plural

_MOST_IMAGES, _MOST_PAIRS, _SIDE = 200, 10, 160
_MARK = "/* aspil eval --mistakes */"  # by which a later page knows that it may replace this one
_STYLE = f"""{_MARK}
main {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(11rem, 1fr));
        gap: 1.4rem 1rem }}
main figure {{ margin: 0; min-width: 0; overflow-wrap: anywhere }}
main figcaption {{ color: inherit }}
main code {{ display: block; font-size: 0.75rem; color: #555; user-select: all }}
"""


def require_writable(file: Path) -> None:
    require_replaceable(file, lambda content: _MARK.encode() in content, "a page of mistakes")


def write_mistakes(file: Path, answers: Answers, snapshot: TaskSnapshot, left_out: int) -> int:
    """Writes the page, and returns the number of mistakes.

    `left_out` counts the images that were answered by a head fitted without them.
    """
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
            f"<h2>{plural(min(len(wrong), _MOST_IMAGES), 'mistake')}, most confident first</h2>",
            "<main>",
            *_figures(answers, wrong[:_MOST_IMAGES], snapshot),
            "</main>",
        ]
    with replacing(file) as draft:
        draft.write_text(document("Mistakes", lines, _STYLE), encoding="utf-8")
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


def _figures(answers: Answers, shown: np.ndarray, snapshot: TaskSnapshot) -> Iterator[str]:
    decoder = Decoder(snapshot.reading._replace(shape=(_SIDE, _SIDE, 3), fit="pad"))
    for thumbnails, places, _ in decoder.batches(
        (answers.sources[place], place) for place in shown
    ):
        for thumbnail, place in zip(thumbnails, places, strict=True):
            Image.fromarray(thumbnail).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            given, predicted = (
                escaped(snapshot.class_names[labels[place]])
                for labels in (answers.labels, answers.predicted)
            )
            yield (
                f'<figure><img src="{source}" alt="An image labelled {given}"><figcaption>'
                f"Given: <b>{given}</b><br>Predicted: <b>{predicted}</b>, "
                f"{answers.probabilities[place]:.0%}"
                f"<code>{escaped(str(answers.sources[place]))}</code></figcaption></figure>"
            )
