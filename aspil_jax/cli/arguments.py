"""Parses flags, turning every mistake into one `InputError`."""

import argparse
import difflib
import math
from collections.abc import Sequence
from typing import NoReturn

from aspil_jax.cli import COMMANDS
from aspil_jax.config.fields import DATA_LOCATION, SHARED_FIELDS
from aspil_jax.errors import InputError
from aspil_jax.inference import DEFAULT_REJECTED_SHARE

_OVERRIDE = "--config."
_REJECT = "--reject"


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        super().__init__(
            prog,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self._needs_workdir, self._names = False, ""
        self.add_argument(
            "--plugin",
            metavar="FILE",
            action="append",
            default=[],
            help="a Python file that adds methods, backbones or data sets",
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def add_workdir(self) -> None:
        self.add_argument("--workdir", metavar="DIR", help="the model's folder")
        self._needs_workdir = True

    def add_names(self, flag: str, metavar: str, meaning: str) -> None:
        """Adds the words that are not flags. After `--`, one may start with a dash."""
        self.add_argument(flag, metavar=metavar, nargs="*", help=meaning)
        self._names = flag

    def add_task(self) -> None:
        self.add_argument("--task", metavar="N", type=int, help="default: the last finished task")

    def add_format(self, *others: str) -> None:
        self.add_argument("--format", choices=("table", *others, "json"), default="table")

    def add_time_limit(self) -> None:
        self.add_argument(
            "--time_limit",
            metavar="SECONDS",
            type=float,
            default=math.inf,
            help="after this long, save a snapshot and exit with status 3",
        )

    def add_reject(self, meaning: str) -> None:
        self.add_argument(
            _REJECT,
            metavar="SHARE",
            nargs="?",
            type=float,
            help=f"{meaning}; default: {DEFAULT_REJECTED_SHARE}",
        )

    def add_columns(self) -> None:
        for kind in ("path", "label"):
            meaning = f"a list's column of {kind}s, by its heading or its number from 1"
            self.add_argument(f"--{kind}_column", metavar="NAME", default="", help=meaning)

    def add_skip_unreadable(self) -> None:
        self.add_argument(
            "--skip_unreadable",
            action="store_true",
            help="go on without images that cannot be read",
        )

    def parse_without_overrides(self, argv: Sequence[str], but: str = "") -> argparse.Namespace:
        """Returns the flags of a command that may override only the data's location and `but`."""
        flags = self.parse(argv)
        allowed = [*DATA_LOCATION, *filter(None, [but])]  # scripts pass those to every command
        if fixed := sorted(flags.overrides.keys() - allowed):
            names = f"{', '.join(allowed[:-1])} and {allowed[-1]}"
            self.error(f"This command uses the run's own {fixed[0]}; only {names} may be set")
        given = flags.overrides
        flags.data_location = {name: given.pop(name) for name in DATA_LOCATION if name in given}
        return flags

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """Returns the flags, with the config's `overrides` and a function to `refuse` them.

        Each `--config.a.b=V` or `--config.a.b V` becomes an override: text, by field name.
        """
        # argparse loses a `--` when flags and names are mixed, so what follows it is kept apart.
        end = list(argv).index("--") if "--" in argv and self._names else len(argv)
        overrides, others, words = {}, [], iter(argv[:end])
        for word in words:
            if not word.startswith(_OVERRIDE):
                # Alone, --reject would take the path after it for its value.
                others.append(f"{word}={DEFAULT_REJECTED_SHARE}" if word == _REJECT else word)
                continue
            name, equals, value = word.removeprefix(_OVERRIDE).partition("=")
            if not equals and (value := next(words, "--")).startswith("--"):
                self.error(f"{word} needs a value, as in {word}=VALUE")
            overrides[name] = value
        flags, unknown = self.parse_known_intermixed_args(others)
        if unknown:
            self._refuse(unknown[0], [f"--{flag}" for flag in vars(flags)])
        if self._names:
            setattr(flags, self._names, [*getattr(flags, self._names), *argv[end + 1 :]])
        if self._needs_workdir and not flags.workdir:
            self.error("Give the model's folder, as in --workdir=runs/quickstart")
        if not getattr(flags, "time_limit", 0) >= 0:
            self.error("--time_limit must be 0 or more")
        flags.overrides, flags.refuse = overrides, self.error
        return flags

    def _refuse(self, word: str, known: list[str]) -> NoReturn:
        name = word.partition("=")[0]
        if name.lstrip("-") in SHARED_FIELDS or "." in name.partition("--")[2]:
            close = [_OVERRIDE + name.lstrip("-")]
        else:
            close = difflib.get_close_matches(name, [*known, *COMMANDS], n=1)
        self.error(f"Unknown argument {word!r}" + (f" (did you mean {close[0]}?)" if close else ""))
