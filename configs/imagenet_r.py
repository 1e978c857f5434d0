"""LAMDA-PILOT's ImageNet-R in 10 tasks of 20: iCaRL fine-tunes a ViT-B/16, 20 exemplars a class.

    python -m aspil_jax.main --config=configs/imagenet_r.py --config.data.dir=DIR

It needs a GPU and 4.5 GB of disk, and has NOT been run on the real images. The epochs, batch and
rate are those of LAMDA-PILOT's `exps/icarl_inr.json`, and are not tuned here.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("imagenet100.py")
    config.method = "icarl"
    config.data.name = "imagenet_r"
    config.data.task_sizes = (20,) * 10
    config.memory.per_class = 20

    config.model.backbone = "vit"
    config.model.pretrained = "vit-b16-21k"
    recipes.use_sgd_recipe(config)
    config.train.epochs = 20
    config.train.batch_size = 32
    recipes.set_rates(config, 1e-3)
    return config
