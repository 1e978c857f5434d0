"""A self-contained page of images, each with the reasons for the model's answer."""

import base64
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from aspil_jax.data.decoding import Decoder
from aspil_jax.data.filed_images import holds
from aspil_jax.data.given_images import Source
from aspil_jax.inference.explanation import Explainer
from aspil_jax.inference.predictor import Predictor
from aspil_jax.report.page import document, escaped
from aspil_jax.system.atomic import replacing, require_replaceable
from aspil_jax.system.terminal import progress_bar

MOST_IMAGES = 200

_MOST_HEAT_MAPS = 48  # each costs about three predictions
_SIDE, _NEAREST, _FILES_TRIED = 160, 3, 12
_HEAT = np.array([255, 60, 0])
_KEY = (
    "<p>Beside each image are the places that spoke for the answer, in orange, and the taught "
    "photos that are most like it, if their files still exist. Orange on the background means that "
    "the model has learned the scene and not the thing.</p>"
)
_STYLE = """
main section { border-top: 1px solid #ccc; padding: 0.4rem 0 1rem; overflow-wrap: anywhere }
main section div { display: flex; flex-wrap: wrap; gap: 0.6rem }
main figure { margin: 0; width: 160px }
main img { width: 160px }
main code { display: block; font-size: 0.75rem; color: #555; user-select: all }
"""


class Card(NamedTuple):
    source: Source
    caption: str  # as HTML
    features: np.ndarray
    label: int  # the answer
    rival: int  # the class over which its lead is explained


class Gallery(NamedTuple):
    title: str
    command: str  # marks the page, so that only the same command replaces it

    def require_writable(self, file: Path) -> None:
        mark = f"/* {self.command} */".encode()
        require_replaceable(file, lambda content: mark in content, f"a page of `{self.command}`")

    def write(self, file: Path, lines: list[str], cards: Sequence[Card], model: Predictor) -> None:
        if cards:
            lines = [*lines, _KEY, "<main>", *_sections(cards, model), "</main>"]
        with replacing(file) as draft:
            draft.write_text(document(self.title, lines, f"/* {self.command} */{_STYLE}"), "utf-8")


def _sections(cards: Sequence[Card], predictor: Predictor) -> Iterator[str]:
    explainer, reading = Explainer(predictor), predictor.snapshot.reading
    thumbnails = Decoder(reading._replace(shape=(_SIDE, _SIDE, 3), fit="pad"))

    def thumbnail(source: Source) -> list[np.ndarray]:
        return [batch.pixels[0] for batch in thumbnails.batches([(source, None)])]

    numbers = itertools.count()
    with progress_bar("explaining", len(cards)) as bar:
        for batch in Decoder(reading).batches((card.source, card) for card in cards):
            for pixels, card, digest in zip(*batch, strict=True):
                figures = [_figure(one, "This image") for one in thumbnail(card.source)]
                if next(numbers) < _MOST_HEAT_MAPS and card.label != card.rival:
                    heat = explainer.heat_map(pixels, card.features, card.label, card.rival)
                    figures.append(_figure(_with_heat(pixels, heat), "What decided"))
                nearest = (
                    entry
                    for entry in itertools.islice(explainer.nearest(card.features), _FILES_TRIED)
                    if entry.origin.digest != digest
                    and holds(entry.origin.path, entry.origin.digest, reading)
                )
                for origin, name, *_ in itertools.islice(nearest, _NEAREST):
                    caption = (
                        f"Taught as <b>{escaped(str(name))}</b><code>{escaped(origin.path)}</code>"
                    )
                    figures += [_figure(one, caption) for one in thumbnail(Path(origin.path))]
                path = f"<code>{escaped(str(card.source))}</code>"
                yield f"<section><p>{card.caption}{path}</p><div>{''.join(figures)}</div></section>"
                bar.update()


def _with_heat(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    size, smooth = (_SIDE, _SIDE), Image.Resampling.BICUBIC
    grey = np.asarray(Image.fromarray(pixels).convert("L").resize(size, smooth))[..., None]
    heat = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(size, smooth)).clip(0)
    share = 0.8 * np.sqrt(heat / max(heat.max(), 1e-12))[..., None]
    return ((1 - share) * grey + share * _HEAT).astype(np.uint8)


def _figure(pixels: np.ndarray, caption: str) -> str:
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=85)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return f'<figure><img src="{source}" alt=""><figcaption>{caption}</figcaption></figure>'
