"""The inference network and GBF's auxiliary branch."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.errors import InputError, require_choice
from aspil_jax.models.backbones import BACKBONES, OVER_FEATURES
from aspil_jax.models.backbones.base import STEMS, Backbone, Masking
from aspil_jax.models.branches import module_name
from aspil_jax.models.channels import FeatureMap, Tree
from aspil_jax.models.gbf import AuxiliaryLevels, GatedFusion, pooled_levels
from aspil_jax.models.head import (
    HEADS,
    PROJECTION,
    DenseHead,
    ProjectionHead,
    l2_normalise,
)
from aspil_jax.models.layers import Conv, Mode, fixing_stock_statistics
from aspil_jax.models.variables import variable_declarations

LEVELS = "levels"  # a Flax collection: the newest branch's maps
_INFERENCE = Mode()

# ImageNet's channel statistics. A BatchNorm follows the stem, so they serve any data set.
PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that is needed to build a network; each snapshot stores it."""

    backbone: str
    width: int
    stem: str
    head: str
    capacity: int  # classes that the head can hold
    slm: bool = False
    slm_context: bool = True
    gbf: bool = False
    fixed_statistics: bool = False  # the backbone's BatchNorms never use or learn a batch's
    reads_features: bool = False  # its inputs are a frozen encoder's features, not pixels
    input_channels: int = 3
    image_size: tuple[int, ...] = (8, 8)  # only a stock layer's variables can depend on it
    backbone_options: tuple[tuple[str, int], ...] = ()  # sizes that pretrained weights dictate
    averages_flips: bool = False  # at inference, over each image and its mirror image
    branches: int = 1  # copies of the backbone, whose features the head reads side by side
    shares_trunk: bool = False  # each branch after the first is a copy of the last level alone

    def __post_init__(self) -> None:
        # JSON gives lists, which have no hash.
        object.__setattr__(self, "image_size", tuple(self.image_size))
        object.__setattr__(self, "backbone_options", tuple(map(tuple, self.backbone_options)))
        require_choice("model.backbone", self.backbone, self.backbones, extensible=True)
        require_choice("model.stem", self.stem, STEMS)
        if self.names_classes:
            require_choice("The method's head", self.head, HEADS, extensible=True)
        if self.branches < 1:
            raise InputError(f"A network needs at least one branch, not {self.branches}.")
        if self.shares_trunk and self.gbf:
            raise InputError("GBF fuses a branch's own levels, so branches cannot share a trunk.")

    @property
    def backbones(self) -> Mapping[str, Callable[..., Backbone]]:
        return OVER_FEATURES if self.reads_features else BACKBONES

    @property
    def names_classes(self) -> bool:
        """Whether the head gives class logits, which a projection head does not."""
        return self.head != PROJECTION

    @property
    def keeps_regions(self) -> bool:
        return self.names_classes and HEADS[self.head].by_region

    @property
    def has_separate_branches(self) -> bool:
        """Whether it is made of branches that can run one at a time, even if it has one so far."""
        return (self.branches > 1 or self.keeps_regions) and not self.shares_trunk


class Output(NamedTuple):
    features: jax.Array  # [batch, features], not normalised
    logits: jax.Array  # [batch, capacity], unseen classes not yet masked


def _backbone(architecture: Architecture, branch: int) -> Backbone:
    return architecture.backbones[architecture.backbone](
        width=architecture.width,
        stem=STEMS[architecture.stem],
        masking=Masking(architecture.slm, architecture.slm_context),
        signed=architecture.names_classes and HEADS[architecture.head].signed_features,
        name=module_name("backbone", branch),
        **dict(architecture.backbone_options),
    )


def _levels(architecture: Architecture, images: jax.Array, mode: Mode) -> list[list[FeatureMap]]:
    """Returns each branch's maps, from fine to coarse."""
    chex.assert_shape(images, (None, None, None, architecture.input_channels))
    if architecture.fixed_statistics:
        mode = dataclasses.replace(mode, train=False)
    x = images.astype(jnp.float32)
    x = l2_normalise(x) if architecture.reads_features else (x - PIXEL_MEAN) / PIXEL_DEVIATION
    inputs = FeatureMap(x.astype(mode.precision), None)
    branches: list[list[FeatureMap]] = []
    with fixing_stock_statistics(mode):
        for branch in range(1, architecture.branches + 1):
            backbone = _backbone(architecture, branch)
            if branches and architecture.shares_trunk:
                trunk = branches[0][:-1]
                last = backbone.last_level([inputs, *trunk][-1], mode.of(backbone))
                branches.append([*trunk, last])
            else:
                branches.append(backbone(inputs, mode.of(backbone)))
    return branches


def _pooled(last: FeatureMap) -> FeatureMap:
    return last._replace(values=last.values.mean((1, 2), jnp.float32))


def _classify(architecture: Architecture, pooled: Sequence[FeatureMap]) -> Output:
    if architecture.keeps_regions:
        pooled = [branch._replace(values=l2_normalise(branch.values)) for branch in pooled]
    features, space = pooled[0]
    if len(pooled) > 1:
        features, space = jnp.concatenate([branch.values for branch in pooled], 1), None
    if not architecture.names_classes:
        return Output(features, ProjectionHead(name="head")(features, space))
    if (kind := HEADS[architecture.head]).module:
        return Output(features, kind.module(architecture.capacity, name="head")(features))
    return Output(features, DenseHead(architecture.capacity, kind, name="head")(features, space))


class Network(nn.Module):
    """The branches and the head, for [batch, height, width, 3] RGB values from 0 to 255.

    Over a frozen encoder, it takes the [batch, 1, 1, channels] features instead.
    """

    architecture: Architecture

    def __call__(
        self, images: jax.Array, mode: Mode = _INFERENCE, auxiliary: AuxiliaryLevels | None = None
    ) -> Output:
        return self.classify(self.pooled(images, mode, auxiliary))

    @nn.compact
    def pooled(
        self, images: jax.Array, mode: Mode, auxiliary: AuxiliaryLevels | None = None
    ) -> list[FeatureMap]:
        """Returns each branch's [batch, features]. `auxiliary` is fused into the newest."""
        architecture, branches = self.architecture, _levels(self.architecture, images, mode)
        if not self.is_initializing():
            self.sow(LEVELS, "maps", [level.values for level in branches[-1]])
        if not architecture.gbf:
            return [_pooled(levels[-1]) for levels in branches]
        fused = []
        for branch, levels in enumerate(branches, 1):
            fusion = GatedFusion(name=module_name("gbf", branch))
            fused.append(fusion(levels, mode, auxiliary if branch == len(branches) else None))
        return list(map(_pooled, fused))

    @nn.compact
    def classify(self, pooled: Sequence[FeatureMap]) -> Output:
        return _classify(self.architecture, pooled)


def infer(
    architecture: Architecture, variables: Tree, images: jax.Array, sown: Sequence[str] = ()
) -> tuple[Output, Tree]:
    """Returns a trained network's output, and the collections in `sown` for the images as given."""
    network = Network(architecture)
    output, collections = network.apply(variables, images, Mode(), mutable=list(sown))
    if architecture.averages_flips:
        mirrored = network.apply(variables, jnp.flip(images, 2), Mode())
        output = jax.tree.map(lambda one, other: (one + other) / 2, output, mirrored)
    return output, collections


class AuxiliaryBranch(nn.Module):
    """A plain backbone and head, with the auxiliary half of each fusion convolution."""

    architecture: Architecture

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode) -> tuple[jax.Array, list[jax.Array]]:
        """Returns its own logits, and its levels projected for `GatedFusion`."""
        plain = dataclasses.replace(
            self.architecture, slm=False, fixed_statistics=False, branches=1
        )
        (levels,) = _levels(plain, images, mode)
        features = levels[-1].values.shape[-1]
        projected = []
        for index, level in enumerate(pooled_levels(levels), 1):
            # From zero, so that an untrained branch adds no noise to the main one.
            bridge = Conv(features, None, from_zero=True, name=f"bridge{index}")
            projected.append(bridge(FeatureMap(jax.lax.stop_gradient(level.values), None)).values)
        return _classify(self.architecture, [_pooled(levels[-1])]).logits, projected


def parameter_declarations(architecture: Architecture) -> Tree:
    """Returns the `Declaration` of each of the network's parameters."""
    return variable_declarations(Network(architecture))["params"]
