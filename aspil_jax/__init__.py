"""ASPIL: class-incremental learning in one fixed-size network.

The names here, in `aspil_jax.extend` and in `aspil_jax.recipes` are the public Python interface.
All else is private. Each name loads on first use, because importing JAX takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

from aspil_jax.errors import InputError, TimeLimitError, TrainingDivergedError
from aspil_jax.version import VERSION as __version__  # noqa: N811

_MODULES = {
    "IncrementalClassifier": "estimator",
    "Model": "inference.model",
    "default_config": "config.values",
    "forget": "photos.edits",
    "learn": "photos.learn",
    "load": "inference.model",
    "load_config": "config.files",
    "merge": "photos.edits",
    "prune": "photos.history",
    "redo": "photos.history",
    "rename": "photos.edits",
    "train": "experiment.run",
    "undo": "photos.history",
}

__all__ = [
    "IncrementalClassifier",
    "InputError",
    "Model",
    "TimeLimitError",
    "TrainingDivergedError",
    "__version__",
    "default_config",
    "forget",
    "learn",
    "load",
    "load_config",
    "merge",
    "prune",
    "redo",
    "rename",
    "train",
    "undo",
]

if TYPE_CHECKING:
    from aspil_jax.config.files import load_config
    from aspil_jax.config.values import default_config
    from aspil_jax.estimator import IncrementalClassifier
    from aspil_jax.experiment.run import train
    from aspil_jax.inference.model import Model, load
    from aspil_jax.photos.edits import forget, merge, rename
    from aspil_jax.photos.history import prune, redo, undo
    from aspil_jax.photos.learn import learn
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'aspil_jax' has no attribute {name!r}")
        return getattr(importlib.import_module(f"aspil_jax.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
