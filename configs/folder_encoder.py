"""Your own class folders, on a frozen pretrained encoder. It is the default of `learn`.

    aspil learn --workdir=birds --data=monday/

Five photos a class are enough to start. docs/encoders.md has its figures.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes
from aspil_jax.models.encoders import DEFAULT_ENCODER


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_pretrained.py")
    config.model.encoder = DEFAULT_ENCODER
    config.data.name = "folders"
    config.data.task_sizes = ()  # each `learn` adds a task
    config.data.fit, config.data.flip = "stretch", False
    # With a fixed penalty, the head does not depend on how the images were divided among calls.
    config.ranpac.penalty, config.ranpac.balanced = 0.2, True
    config.train.batch_size = 32
    return config
