"""ASPIL: class-incremental learning in one fixed-size network.

The names here, in `aspil_jax.extend` and in `aspil_jax.recipes` are the public Python interface.
All else is private.
"""

from aspil_jax.config.files import load_config
from aspil_jax.config.values import default_config
from aspil_jax.errors import InputError, TimeLimitError, TrainingDivergedError
from aspil_jax.experiment.history import prune, undo
from aspil_jax.experiment.learn import learn
from aspil_jax.experiment.run import train
from aspil_jax.inference.model import Model, load
from aspil_jax.version import VERSION as __version__  # noqa: N811

__all__ = [
    "InputError",
    "Model",
    "TimeLimitError",
    "TrainingDivergedError",
    "__version__",
    "default_config",
    "learn",
    "load",
    "load_config",
    "prune",
    "train",
    "undo",
]
