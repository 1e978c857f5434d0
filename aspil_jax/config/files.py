"""Config files, the user's own and the package's, and plugin files."""

import contextlib
import os
import runpy
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from aspil_jax.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def _bundled() -> dict[str, Path]:
    # A wheel holds them inside the package; a checkout has them beside it.
    folder = (
        _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    )
    return {path.name: path for path in sorted(folder.glob("*.py"))}


def _find(file: str | os.PathLike[str]) -> Path:
    path, bundled = Path(file).expanduser(), _bundled()
    if path.is_file():
        return path
    name = path.name.removesuffix(".py") + ".py"
    if path.parent in (Path(), Path("configs")) and name in bundled:
        return bundled[name]
    raise InputError(
        f"There is no config file {file}. Give the path of one, or one of {', '.join(bundled)}."
    )


def load_bundled(name: str) -> ConfigDict:
    """Never a file of that name in the working directory."""
    return load_config(_bundled()[name])


def load_config(file: str | os.PathLike[str]) -> ConfigDict:
    """Runs `get_config()` of a Python file. A bare name such as `cifar100.py` may be bundled."""
    path = _find(file)
    with _users_code("config", path):
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if get_config else None
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path} must define get_config(), returning a ConfigDict.")
    return config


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
