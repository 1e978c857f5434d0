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
    "forget": "experiment.edits",
    "learn": "experiment.learn",
    "load": "inference.model",
    "load_config": "config.files",
    "merge": "experiment.edits",
    "prune": "experiment.history",
    "redo": "experiment.history",
    "rename": "experiment.edits",
    "train": "experiment.run",
    "undo": "experiment.history",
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
    from aspil_jax.experiment.edits import forget, merge, rename
    from aspil_jax.experiment.history import prune, redo, undo
    from aspil_jax.experiment.learn import learn
    from aspil_jax.experiment.run import train
    from aspil_jax.inference.model import Model, load
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'aspil_jax' has no attribute {name!r}")
        importlib.import_module("aspil_jax.methods")  # it adds the methods' fields to the config
        return getattr(importlib.import_module(f"aspil_jax.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
