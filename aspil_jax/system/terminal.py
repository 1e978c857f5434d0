"""Users' text on its way to a terminal."""

import sys
import unicodedata
from collections.abc import Iterable

_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")  # controls, undecodable bytes and line breaks


def printable(text: object) -> str:
    """Spells out each character that would move the cursor or restyle the terminal."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in _UNPRINTABLE else character
        for character in str(text)
    )


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def columns(text: str) -> int:
    """How many cells `text` takes: two for a wide character, none for an accent."""
    spacing = [character for character in text if not unicodedata.combining(character)]
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def bulleted(lines: Iterable[object]) -> str:
    """One indented line for each, to follow a message."""
    return "".join(f"\n  {printable(line)}" for line in lines)


def note(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
