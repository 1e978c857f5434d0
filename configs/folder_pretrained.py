"""Your own class folders, starting from ImageNet weights (47 MB, downloaded once).

    aspil learn --workdir=birds --data=monday/ --config=folder_pretrained.py

It trains the whole network, in minutes on a CPU.
"""

from ml_collections import ConfigDict

from aspil_jax import recipes


def get_config() -> ConfigDict:
    config = recipes.bundled("folder.py")
    recipes.use_sgd_recipe(config)  # Muon is untried on pretrained weights
    recipes.set_heads(config, "cosine")
    config.aspil.margin_weight = 0.1
    config.data.image_size = 64
    config.model.pretrained = "timm/resnet18.a1_in1k"
    config.model.backbone = "resnet18"
    config.model.width = 64
    config.model.stem = "imagenet"
    config.train.epochs = 8
    config.train.weight_decay = 5e-4

    # A few epochs do not repair the cut of even a sixteenth of the pretrained channels.
    config.aspil.isolation = False
    recipes.set_rates(config, 0.02)
    config.icarl.rate = 0.01
    return config
