"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from aspil_jax.report.tables import Table, as_html
from aspil_jax.system.terminal import printable

if TYPE_CHECKING:  # `predict` writes pages too, and need not wait for matplotlib
    from aspil_jax.report.drawing import Picture

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.5rem 0 0.3rem; padding-top: 1rem; border-top: 1px solid #ccc }
nav a { margin-right: 1rem; display: inline-block }
.warning { background: #fff4d6; border-left: 4px solid #d99a00; padding: 0.4rem 0.8rem }
.wide { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse }
caption { text-align: left; font-weight: 600; white-space: nowrap }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #e2e2e2; text-align: left }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
figure { display: inline-block; vertical-align: top; margin: 1rem 1rem 0 0; max-width: 100% }
img { max-width: 100% }
figcaption { color: #555; width: 0; min-width: 100% }
summary { cursor: pointer; margin-top: 0.8rem }
"""


class Section(NamedTuple):
    prefix: str  # of its files' names
    title: str
    remark: str
    tables: Sequence[Table]
    pictures: Sequence["Picture"]
    folded_tables: Sequence[Table] = ()


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _figure(picture: "Picture") -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.svg).decode()}"
    caption = escaped(picture.caption)
    return (
        f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
    )


def _section(number: int, section: Section) -> list[str]:
    return [
        f'<h2 id="part{number}">{escaped(section.title)}</h2>',
        f"<p>{escaped(section.remark)}</p>",
        *map(as_html, section.tables),
        *map(_figure, section.pictures),
        *(
            f"<details><summary>{escaped(table.title)}</summary>{as_html(table)}</details>"
            for table in section.folded_tables
        ),
    ]


def document(title: str, body: Iterable[str], more_style: str = "") -> str:
    """Returns a whole page around the `body`'s lines of HTML."""
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escaped(title)}</title><style>{_STYLE}{more_style}</style></head><body>",
        f"<h1>{escaped(title)}</h1>",
        *body,
        "</body></html>\n",
    ]
    return "\n".join(lines)


def page(title: str, warnings: Sequence[str], sections: Sequence[Section]) -> str:
    links = (f'<a href="#part{n}">{escaped(part.title)}</a>' for n, part in enumerate(sections))
    lines = [
        f"<nav>{' '.join(links)}</nav>",
        *(f'<p class="warning">{escaped(warning)}</p>' for warning in warnings),
        *(line for pair in enumerate(sections) for line in _section(*pair)),
    ]
    return document(title, lines)
