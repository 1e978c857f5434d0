"""The text files in which a data set lists its images."""

import io
from collections.abc import Iterable
from pathlib import Path

from aspil_jax.errors import InputError
from aspil_jax.system.terminal import plural


def lines_of(content: bytes, name: object) -> list[str]:
    """Returns the lines of UTF-8 text. Blank ones stay, so that line numbers hold."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name} is UTF-16, or is not text. Save it again as UTF-8.")
    return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]


def require_none_missing(missing: Iterable[Path | str], list_name: object) -> None:
    if absent := list(missing):
        raise InputError(
            f"{list_name} lists {plural(len(absent), 'image')} that cannot be found, such as "
            f"{absent[0]}. Extract or copy the data set again."
        )
