"""The ways a run can stop short, each with a message meant for the user."""

import os
import textwrap
from collections.abc import Mapping
from pathlib import Path


class InputError(ValueError):
    """A flag, config field, path or file is wrong. The message names the cause and the fix."""


class TrainingDivergedError(FloatingPointError):
    """A loss or a weight is no longer finite. The last good snapshot is left as it was."""


class TimeLimitError(TimeoutError):
    """The run used up its time and saved a snapshot. The same call again resumes it."""


def one_line(error: BaseException) -> str:
    """Returns the first line of a library's error, shortened to fit inside one of our messages."""
    return textwrap.shorten(str(error).partition("\n")[0], 200).rstrip(".:") or type(error).__name__


def require_choice(
    field: str, name: str, choices: Mapping[str, object], extensible: bool = False
) -> None:
    """Raises unless `name` is in `choices`. Set `extensible` if a plugin can add choices."""
    if name not in choices:
        plugin = ", or give the --plugin that adds it" if extensible else ""
        raise InputError(f"{field} is {name!r}; choose one of {', '.join(choices)}{plugin}.")


def as_path(given: object, what: str) -> Path:
    """Returns a caller's path, with `~` expanded. `what` names it if it is not one."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {type(given).__name__}.")
    return Path(os.path.expanduser(given))
