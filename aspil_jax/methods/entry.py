"""Pairs the function that declares a method with the method's config fields."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import Field, not_negative, positive, text
from aspil_jax.config.fields import MethodSection
from aspil_jax.methods.method import Method, SolvedMethod

Declare = Callable[[ConfigDict], Method | SolvedMethod]

RATE = {"rate": positive(0.1)}  # for a baseline whose source fixes its head
RATE_AND_HEAD = RATE | {"head": text("linear")}
# For a loss whose cross-entropy weighs less with every task, until a strong decay outweighs it.
# The default is PyCIL's for WA.
RATE_AND_LATER_DECAY = RATE | {"later_decay": not_negative(2e-4, 1)}


class MethodEntry(NamedTuple):
    declare: Declare
    section: MethodSection


def with_fields(fields: Mapping[str, Field], **reads: bool) -> Callable[[Declare], MethodEntry]:
    """Returns a decorator that pairs a built-in method's function with its config fields.

    The function's name is the method's. `reads` sets the switches of `MethodSection`.
    """
    return lambda declare: MethodEntry(declare, MethodSection(fields, **reads))
