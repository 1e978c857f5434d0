"""The backbones, by name. Each family has a file here."""

import functools
from collections.abc import Callable

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.backbones.over_features import Perceptron
from aspil_jax.models.backbones.resnet import ResNet
from aspil_jax.models.backbones.resnet9 import ResNet9
from aspil_jax.models.backbones.vgg import VGG16
from aspil_jax.models.backbones.vit import TrainableViT

BACKBONES: dict[str, Callable[..., Backbone]] = {
    "resnet9": ResNet9,
    "resnet10": functools.partial(ResNet, depths=(1, 1, 1, 1)),
    "resnet18": functools.partial(ResNet, depths=(2, 2, 2, 2)),
    "resnet32": functools.partial(ResNet, depths=(5, 5, 5), last_gamma=0.0),
    "resnet34": functools.partial(ResNet, depths=(3, 4, 6, 3), last_gamma=0.0),
    "resnet50": functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True, last_gamma=0.0),
    "vgg16": VGG16,
    "vit": TrainableViT,
}
OVER_FEATURES: dict[str, Callable[..., Backbone]] = {"perceptron": Perceptron}
