"""Builds, checks and compares configs."""

import ast
import difflib
import os
from collections.abc import Mapping
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import Field
from aspil_jax.config.fields import affects_results, all_fields, may_belong_to_a_plugin
from aspil_jax.errors import InputError

_SWITCH_WORDS = {"true": True, "1": True, "false": False, "0": False}


def default_config() -> ConfigDict:
    """Returns a config with every field at its default, locked so that a mistyped name raises."""
    return _from_flat({})


def _from_flat(values: Mapping[str, Any]) -> ConfigDict:
    fields = all_fields()
    complete = {name: field.default for name, field in fields.items()} | {
        name: _checked(name, _field_in(fields, name), value) for name, value in values.items()
    }
    return ConfigDict(traverse_util.unflatten_dict(complete, sep=".")).lock()


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the config's values by dotted name."""
    return traverse_util.flatten_dict(ConfigDict(config).to_dict(), sep=".")


def resolve(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """Returns a checked and complete copy of `config`, with `data.dir` made absolute."""
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"Expected a config, as `load_config` returns one, not {config!r}.")
    resolved = _from_flat(flatten(config))
    resolved.data.dir = os.path.abspath(os.path.expanduser(resolved.data.dir))
    return resolved


def resolve_stored(stored: Mapping[str, Any]) -> ConfigDict:
    """Resolves a saved config, leaving out the fields of any plugin that is not loaded now."""
    values, fields = flatten(stored), all_fields()
    kept = [name for name in values if name in fields or not may_belong_to_a_plugin(name)]
    return resolve(_from_flat({name: values[name] for name in kept}))


def with_overrides(config: ConfigDict, overrides: Mapping[str, str]) -> ConfigDict:
    """Returns a copy with fields set by dotted name, from text as typed on a command line."""
    parsed = {name: _parsed(name, text) for name, text in overrides.items()}
    return _from_flat(flatten(config) | parsed)


def differences(
    one: ConfigDict, other: ConfigDict, where_one: str, where_other: str
) -> dict[str, str]:
    """Returns, by name, a line for each field that differs and affects `one`'s method.

    `where_one` and `where_other` follow the two values in the line, as in "in the workdir".
    """
    others = flatten(other)
    return {
        name: f"{name}: {value!r} {where_one}, {others[name]!r} {where_other}"
        for name, value in affecting_results(one).items()
        if value != others[name]
    }


def affecting_results(config: ConfigDict) -> dict[str, Any]:
    values = flatten(config)
    return {name: values[name] for name in all_fields() if affects_results(name, config.method)}


def _field_in(fields: Mapping[str, Field], name: str) -> Field:
    if name not in fields:
        close = difflib.get_close_matches(name, fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else "docs/config.md lists the fields."
        raise InputError(f"The config has no field {name!r}. {hint}")
    return fields[name]


def _checked(name: str, field: Field, value: Any) -> Any:
    if isinstance(value, list):  # JSON has no tuples
        value = tuple(value)
    if not field.accepts(value):
        raise InputError(f"{name} must be {field.expected}, not {value!r}.")
    if isinstance(value, tuple):
        return tuple(str(item) if isinstance(item, str) else int(item) for item in value)
    if field.default is None:
        return value if value is None else float(value)
    return type(field.default)(value)


def _parsed(name: str, text: str) -> Any:
    """Returns the value that `text` spells, or else the text itself for `_checked` to refuse."""
    default = _field_in(all_fields(), name).default
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        return _SWITCH_WORDS.get(text.lower(), text)
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        is_names = name == "data.class_order"
        return tuple(word.strip() for word in text.split(",")) if is_names else text
    return (value,) if isinstance(default, tuple) and isinstance(value, int) else value
