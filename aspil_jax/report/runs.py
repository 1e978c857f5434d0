"""Finds saved runs, and groups those that differ only in seed."""

import dataclasses
import functools
import itertools
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aspil_jax.config.fields import affects_results
from aspil_jax.config.values import flatten
from aspil_jax.errors import InputError, one_line
from aspil_jax.storage.workdir import CONFIG_FILE, RESULTS_FILE, Workdir

Results = dict[str, Any]

_BY_TASK = ("accuracy", "old_accuracy", "accuracy_matrix", "parameters", "seconds")
_OVERALL = ("class_names", "scored_on", "average_accuracy", "final_accuracy", "forgetting")
_BEFORE_A_WORD = re.compile(r"(?=[-_/ .+])|(?<=\D)(?=\d)")
_SEED_IN_NAME = re.compile(r"(^|[-_/ .])(seed|s)?[-_=]?$")


class Checksum(NamedTuple):
    crc: int
    is_of_format_1: bool


def are_different(checksums: Iterable[Checksum | None]) -> bool:
    known = set(filter(None, checksums))
    return len(known) > len({checksum.is_of_format_1 for checksum in known})


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Workdir
    seed: int
    settings: dict[str, Any]  # the other fields that affect its results
    results: Results

    @classmethod
    def read(cls, path: Path) -> "Run":
        folder = Workdir(path)
        values = flatten(folder.stored_fields()) | flatten(folder.stored_config())  # a plugin's too
        try:
            results = folder.stored_results()
            tasks = {len(results[key]) for key in (*_BY_TASK, "task_sizes")}
            if len(tasks) > 1 or not all(key in results for key in (*_OVERALL, "environment")):
                raise ValueError("some of its entries are missing")
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"Cannot read {path / RESULTS_FILE} as a run's results ({one_line(error)}). The "
                "command that trained the run writes it again."
            ) from error
        seed, method = values.pop("seed"), values["method"]
        settings = {name: value for name, value in values.items() if affects_results(name, method)}
        if settings.get("memory.per_class"):
            del settings["memory.size"]
        settings |= {f"code of {name}": digest for name, digest in folder.stored_plugins().items()}
        return cls(folder, seed, settings, results)

    @functools.cached_property
    def images(self) -> Checksum | None:
        """A checksum of the run's training and test images, or None if no snapshot has it.

        Format 1's digests also covered the class names, so the two formats' do not compare.
        """
        try:
            held_out_set = self.folder.snapshot().held_out_set
        except InputError:
            return None
        if not held_out_set:
            return None
        origins, _, named_digests, *_ = held_out_set.known
        digests = named_digests.tolist() or [origin.digest for origin in origins]
        crc = zlib.crc32(np.sort(np.array(digests, np.uint64)).data)
        return Checksum(crc, is_of_format_1=bool(len(named_digests)))

    def is_replicate_of(self, other: "Run") -> bool:
        """Returns whether `other` is the same experiment with another seed."""
        return (
            self.seed != other.seed
            and self.settings == other.settings
            and all(self.results[k] == other.results[k] for k in ("class_names", "task_sizes"))
            and not are_different([self.images, other.images])
        )


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that differ only in seed or, in a sweep, in class order."""

    name: str
    runs: Sequence[Run]

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def classes(self) -> np.ndarray:
        """The number of classes known after each task."""
        return np.array(self.first.results["classes_known"])

    @property
    def varies_order(self) -> bool:
        return len({run.settings["data.order_seed"] for run in self.runs}) > 1

    def name_of(self, run: Run) -> str:
        """Returns what tells `run` from the group's other runs."""
        order = f" with order {run.settings['data.order_seed']}" if self.varies_order else ""
        return f"seed {run.seed}{order}"

    def values(self, measure: Callable[[Results], Any]) -> np.ma.MaskedArray:
        """Returns `measure` of each run, a row for each, masked where nothing was scored."""
        return np.ma.masked_invalid(np.array([measure(run.results) for run in self.runs], float))


def find_groups(paths: Iterable[Path]) -> list[Group]:
    """Returns the runs under `paths`, grouped. Each path is a workdir or has some below it."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not (inside := list(_workdirs(path))):
            problem = "holds no run with a finished task" if path.is_dir() else "is not a folder"
            raise InputError(f"{path} {problem}. Give a workdir, or a folder of workdirs.")
        found |= {workdir.resolve(): Path(os.path.abspath(workdir)) for workdir in inside}
    grouped: list[list[Run]] = []
    for run in map(Run.read, found.values()):
        if like := next((runs for runs in grouped if all(map(run.is_replicate_of, runs))), None):
            like.append(run)
        else:
            grouped.append([run])
    root = Path(os.path.commonpath([_without_seed(path).parent for path in found.values()]))
    names = [_shared_name(runs, root) for runs in grouped]
    return [
        Group(name if names.count(name) == 1 else _relative(runs[0], root), runs)
        for name, runs in zip(names, grouped, strict=True)
    ]


def _workdirs(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (path / RESULTS_FILE).is_file() and (path / CONFIG_FILE).is_file():
        yield path
    elif path.resolve() not in above:  # a link may lead back up
        for inner in sorted(path.glob("[!.]*/")):
            yield from _workdirs(inner, (*above, path.resolve()))


def _relative(run: Run, root: Path) -> str:
    return run.folder.path.relative_to(root).as_posix()


def _without_seed(workdir: Path) -> Path:
    """Returns the parent of a folder such as `seed-0`, and any other folder unchanged."""
    return workdir.parent if re.fullmatch(r"seed-\d+", workdir.name) else workdir


def _shared_name(runs: Sequence[Run], root: Path) -> str:
    """Returns the whole words that all the runs' folder names start with, without the seed."""
    paths = {_without_seed(run.folder.path).relative_to(root).as_posix() for run in runs}
    if len(paths) == 1:
        return paths.pop()
    places = zip(*map(_BEFORE_A_WORD.split, paths), strict=False)
    shared = itertools.takewhile(lambda words: len(set(words)) == 1, places)
    name = _SEED_IN_NAME.sub("", "".join(words[0] for words in shared))
    return name or runs[0].settings["method"]
