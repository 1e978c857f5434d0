"""Config files, the user's own and the package's, and plugin files."""

import contextlib
import os
import runpy
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from aspil_jax.errors import InputError, as_path

_PACKAGE = Path(__file__).parents[1]


def _bundled_folder() -> Path:
    # A wheel holds the configs inside the package; a checkout has them beside it.
    inside = _PACKAGE / "configs"
    return inside if inside.is_dir() else _PACKAGE.parent / "configs"


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _require(found: Path | None, asked: object) -> Path:
    if found is None:
        names = ", ".join(sorted(path.name for path in _bundled_folder().glob("*.py")))
        raise InputError(
            f"There is no config file {asked}. Give the path of one, or one of {names}."
        )
    return found


def _find(file: str | os.PathLike[str]) -> Path:
    path = as_path(file, "A config file")
    found = _in_folder(path.parent, path.name)
    if not found and path.parent in (Path(), Path("configs")):
        found = _in_folder(_bundled_folder(), path.name.removesuffix(".py") + ".py")
    return _require(found, file)


def load_bundled(name: str) -> ConfigDict:
    """Returns the package's config `name`, and never a file in the working directory."""
    return load_config(_require(_in_folder(_bundled_folder(), name), name))


def bundled_configs() -> list[ConfigDict]:
    return list(map(load_config, sorted(_bundled_folder().glob("*.py"))))


def load_config(file: str | os.PathLike[str]) -> ConfigDict:
    """Returns the config that a Python file's `get_config()` builds.

    A bare name such as `cifar100.py` may also name a config that comes with the package.
    """
    path = _find(file)
    with _users_code("config", path):
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if get_config else None
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path} must define get_config(), returning a ConfigDict.")
    return config


def as_config(given: ConfigDict | str | os.PathLike[str]) -> ConfigDict:
    """Returns the config that a caller gave, or named as `load_config` takes it."""
    return load_config(given) if isinstance(given, str | os.PathLike) else given


def run_plugin(file: str) -> None:
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no plugin file {file!r}.")
    with _users_code("plugin", path):
        runpy.run_path(str(path))


@contextlib.contextmanager
def _users_code(kind: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # it may raise anything
        raise InputError(
            f"The {kind} file {path} failed: {type(error).__name__}: {error}"
        ) from error
