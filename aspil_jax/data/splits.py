"""Labelled images in their splits, and the names that people give to splits."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from aspil_jax.data.given_images import Source

_WORDS = {
    "train": "train|training|trn",
    "validation": "val|valid|validate|validation|dev|eval|evaluation|holdout|heldout",
    "test": "test|testing",
    "unlabelled": "pred|predict|predictions?|inference|unlabell?ed",
}
SCORING_ROLES = ("validation", "test")  # by preference


class Splits(NamedTuple):
    train: Sequence[tuple[Source, str]]  # each image, with its class's name
    held_out: Sequence[tuple[Source, str]] = ()  # empty unless the data sets some apart
    scored_on: str = "validation"
    groups: Mapping[str, str] = MappingProxyType({})  # a listed image's shoot, by `str(path)`


@functools.lru_cache(1024)  # a list asks once for each line
def role_of(name: str) -> str | None:
    """Returns the kind of split that a name such as `seg_train` or `TestSet` stands for."""
    roles = [
        role
        for role, pattern in _WORDS.items()
        if any(re.fullmatch(f"({pattern})(set|data|images)?", word) for word in words_of(name))
    ]
    return roles[0] if len(roles) == 1 else None


def is_split_name(text: str) -> bool:
    return len(words_of(text)) == 1 and bool(role_of(text))


def are_splits_of_one_set(names: Sequence[str]) -> bool:
    """Returns True for `train_images` and `test_images`, but not `toy_train` and `test_tube`."""
    rest = {n: {word for word in words_of(n) if not role_of(word)} for n in filter(role_of, names)}
    return any(
        rest[train] == rest[other] or (rest[train] < rest[other] and len(rest) == len(names))
        for train, other in itertools.permutations(rest, 2)
        if role_of(train) == "train" != role_of(other)
    )


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
