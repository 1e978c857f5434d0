"""Your own class folders, on a frozen pretrained encoder. It is the default with `--encoder`.

    aspil learn --workdir=birds --data=monday/ --encoder=dinov2-small

Five photos a class are enough to start. docs/encoders.md has its figures.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("cifar100_pretrained.py")
    config.data.name = "folders"
    config.data.task_sizes = ()  # each `learn` adds a task
    # With a fixed penalty, the head does not depend on how the images were divided among calls.
    config.ranpac.penalty, config.ranpac.balanced = 0.2, True
    config.train.batch_size = 32
    return config
