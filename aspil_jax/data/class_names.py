"""The names of classes, as users spell them."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence

from aspil_jax.errors import InputError


def class_name(label: object) -> str:
    """Returns `label` as text with composed accents, since macOS writes them decomposed."""
    return unicodedata.normalize("NFC", str(label))


def checked_class_name(label: object) -> str:
    """Returns a caller's label as a class name. Raises unless it is text or a whole number."""
    value = (
        label.item() if getattr(label, "shape", None) == () and hasattr(label, "item") else label
    )
    if not isinstance(value, str | int) or value == "":
        raise InputError(f"A label must be a class name or a whole number, not {value!r}.")
    return class_name(value)


def means_unlabelled(name: str) -> bool:
    """Returns whether a tool or a person gives this name to images that await a label."""
    pattern = "un(labell?ed|sorted|classified|categori[sz]ed)|nolabel|to(sort|label)"
    return bool(re.fullmatch(f"({pattern})(images|data)?", _plain_spelling(name)))


def warn_of_lookalikes(known: Sequence[str], new: Iterable[str]) -> None:
    """Warns of each new class that differs from another only in case, spacing or accents."""
    by_spelling = {_plain_spelling(name): name for name in known}
    for name in new:
        if (other := by_spelling.setdefault(_plain_spelling(name), name)) != name:
            warnings.warn(
                f"{name!r} is learned as a class of its own, beside {other!r}. If they are one "
                "class, join them with `aspil merge`.",
                stacklevel=2,
            )


def _plain_spelling(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.casefold())
    # Latin accents, characters of no width, and separators other than a minus sign.
    return re.sub(r"[\u0300-\u036f\u200b-\u200f\ufeff\s_]|(?<=.)-(?=.)", "", letters)
