"""What all of the report's figures share."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aspil_jax.system.terminal import printable

OLD_COLOUR, NEW_COLOUR = "tab:orange", "tab:green"  # as in the paper's figure 15

_LONGEST_LABEL = 36
_DOTS_PER_INCH = 130


class Picture(NamedTuple):
    name: str  # of its file
    caption: str
    png: bytes
    pdf: bytes
    svg: bytes  # for the page, where the browser can draw its text in any alphabet

    @classmethod
    def of(cls, figure: Figure, name: str, caption: str) -> "Picture":
        png, pdf, svg = io.BytesIO(), io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=_DOTS_PER_INCH)
        figure.set_layout_engine("none")  # laying it out takes most of the time, and is done
        figure.savefig(pdf, format="pdf", dpi=_DOTS_PER_INCH, metadata={"CreationDate": None})
        figure.savefig(svg, format="svg", dpi=_DOTS_PER_INCH, metadata={"Date": None})
        return cls(name, caption, png.getvalue(), pdf.getvalue(), svg.getvalue())


@contextlib.contextmanager
def report_style() -> Iterator[None]:
    """Sets the report's matplotlib style, in which a name with two dollar signs is no formula."""
    style = matplotlib.rc_context()
    with style, warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams["text.parse_math"] = False
        matplotlib.rcParams["pdf.fonttype"] = 42  # publishers refuse the default, Type 3
        matplotlib.rcParams["svg.fonttype"] = "none"
        matplotlib.rcParams["svg.hashsalt"] = "aspil"  # the same runs give the same page
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support")
        yield


def canvas(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def tick_whole_numbers(*axes: Axis) -> None:
    """Keeps fractions off axes that count classes, channels or epochs, even if only one shows."""
    for axis in axes:
        axis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )


def label(name: str) -> str:
    """Returns `name` as a figure can show it: printable, and shortened if it is long."""
    text, half = printable(name), _LONGEST_LABEL // 2
    text = text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
    return f" {text}" if text.startswith("_") else text  # legends skip labels that start so
