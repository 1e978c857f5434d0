"""Pairs the function that declares a method with the method's config fields."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import Field, positive, text
from aspil_jax.config.fields import MethodSection
from aspil_jax.methods.method import Method

Declare = Callable[[ConfigDict], Method]

RATE = {"rate": positive(0.1)}  # for a baseline whose source fixes its head
RATE_AND_HEAD = RATE | {"head": text("linear")}


class MethodEntry(NamedTuple):
    declare: Declare
    section: MethodSection


def with_fields(fields: Mapping[str, Field], **reads: bool) -> Callable[[Declare], MethodEntry]:
    """Decorates a built-in method's function, whose name is the method's.

    `reads` are the switches of `MethodSection`.
    """
    return lambda declare: MethodEntry(declare, MethodSection(fields, **reads))
