"""Pairs the function that declares a method with the method's config fields."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import Field, added, number, positive, text
from aspil_jax.config.fields import MethodSection
from aspil_jax.methods.method import Method

Declare = Callable[[ConfigDict], Method]

RATE = {"rate": positive(0.1)}  # for a baseline whose source fixes its head
RATE_AND_HEAD = RATE | {"head": text("linear")}
# For a loss whose cross-entropy weighs less with every task, until a strong decay outweighs it.
RATE_AND_LATER_DECAY = RATE | {
    "later_decay": added(
        number(-1.0, "from 0 to 1, or -1 for train.weight_decay", lambda d: 0 <= d <= 1 or d == -1)
    )
}


def later_decay(own: ConfigDict) -> float | None:
    """Returns the `weight_decay` of the later tasks' stages, from a method's own fields."""
    return None if own.later_decay < 0 else own.later_decay


class MethodEntry(NamedTuple):
    declare: Declare
    section: MethodSection


def with_fields(fields: Mapping[str, Field], **reads: bool) -> Callable[[Declare], MethodEntry]:
    """Returns a decorator that pairs a built-in method's function with its config fields.

    The function's name is the method's. `reads` sets the switches of `MethodSection`.
    """
    if reads.get("is_added"):
        fields = {name: added(field) for name, field in fields.items()}
    return lambda declare: MethodEntry(declare, MethodSection(fields, **reads))
