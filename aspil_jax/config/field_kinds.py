"""The kinds of config field. Each pairs a default with the values that the field accepts."""

import dataclasses
import numbers
import sys
from collections.abc import Callable
from typing import Any

MOST_EPOCHS = 1_000_000

_LARGEST = 1e38  # a step computes in float32


@dataclasses.dataclass(frozen=True)
class Field:
    default: Any
    expected: str  # completes "must be ..."
    accepts: Callable[[Any], bool]


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def whole(default: int, least: int, most: int = 2**31 - 1) -> Field:
    expected = f"a whole number from {least} to {most:,}"
    return Field(default, expected, lambda value: is_whole(value) and least <= value <= most)


def number(default: float, bounds: str, within: Callable[[float], bool]) -> Field:
    def accepts(value: Any) -> bool:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_number and abs(value) <= sys.float_info.max and within(value)

    return Field(default, f"a number {bounds}", accepts)


def positive(default: float, most: float = _LARGEST) -> Field:
    return number(default, f"above 0 and up to {most:g}", lambda value: 0 < value <= most)


def not_negative(default: float, most: float = _LARGEST) -> Field:
    return number(default, f"from 0 to {most:g}", lambda value: 0 <= value <= most)


def share(default: float) -> Field:
    return number(default, "above 0 and below 1", lambda value: 0 < value < 1)


def share_or_zero(default: float) -> Field:
    return number(default, "of 0 or more and below 1", lambda value: 0 <= value < 1)


def optional(field: Field) -> Field:
    """Returns a field that is None by default, and otherwise takes the numbers of `field`."""
    return Field(None, f"{field.expected}, or None", lambda v: v is None or field.accepts(v))


def switch(default: bool) -> Field:
    return Field(default, "true or false", lambda value: isinstance(value, bool))


def text(default: str) -> Field:
    return Field(default, "some text", lambda value: isinstance(value, str) and bool(value))


def one_of(*choices: str) -> Field:
    """Returns a field whose default is the first choice."""
    return Field(choices[0], f"one of {', '.join(choices)}", lambda value: value in choices)


def field_like(default: bool | int | float | str) -> Field:
    """Returns a field that takes any value of its default's kind."""
    if isinstance(default, bool):
        return switch(default)
    if isinstance(default, str):
        return text(default)
    if isinstance(default, int):
        return whole(default, 0)
    return number(default, "that is finite", lambda _: True)
