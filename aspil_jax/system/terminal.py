"""Formats text for a terminal, including names that come from users."""

import contextlib
import contextvars
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from tqdm import tqdm

_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")  # controls, undecodable bytes and line breaks

_is_silenced = contextvars.ContextVar("is_silenced", default=False)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Turns off this thread's notes and progress bars."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def is_silenced() -> bool:
    return _is_silenced.get()


def printable(text: object) -> str:
    """Escapes each character that would move the cursor or restyle the terminal."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in _UNPRINTABLE else character
        for character in str(text)
    )


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def columns(text: str) -> int:
    """Returns the width of `text` in a terminal: a wide character counts 2, and an accent 0."""
    spacing = [character for character in text if not unicodedata.combining(character)]
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def bulleted(lines: Iterable[object]) -> str:
    """Returns each item on an indented line of its own, to append to a message."""
    return "".join(f"\n  {printable(line)}" for line in lines)


def seconds_between_updates() -> float:
    """Returns how often to redraw a progress bar: seldom, if standard error is a log file."""
    return 0.2 if sys.stderr.isatty() else 30.0


def progress_bar(description: str, total: int) -> tqdm:
    """Returns a bar that shows only once the work has taken a while, and is then cleared."""
    interval = seconds_between_updates()
    return tqdm(
        None,
        description,
        total,
        leave=False,
        delay=max(2, interval),
        mininterval=interval,
        disable=is_silenced(),
    )


def note(message: str) -> None:
    """Prints a message to standard error, with control characters escaped."""
    if not is_silenced():
        tqdm.write("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
