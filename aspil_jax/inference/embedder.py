"""Runs a trained network over any number of images."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from aspil_jax.incremental import regions
from aspil_jax.inference.batching import in_batches
from aspil_jax.models.channels import Tree
from aspil_jax.models.gbf import FUSION_NORMS
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.network import Architecture, Network, infer
from aspil_jax.models.slm import CLOSED_SHARE
from aspil_jax.models.variables import channel_layout, parameters_without_head
from aspil_jax.training import parallel

_IMAGES_PER_DEVICE = 128
_FEW_IMAGES = 8  # up to this many run one per device, so that one photo does not cost a batch
# In pixels times parameters: about 800 CIFAR images through ResNet-18. Past it, a CPU saves more by
# dropping the faded channels than it spends compiling the narrower network.
_WORK_WORTH_A_COMPILATION = 1e13


class Embedding(NamedTuple):
    """A network's outputs, with one row for each image."""

    features: np.ndarray  # of unit length
    logits: np.ndarray  # for the head's whole capacity
    closed_shares: np.ndarray  # of each SLM level's mask, over the channels that have not faded
    fusion_norms: np.ndarray  # of GBF's gated sum and of its fused map; no columns without GBF


@functools.cache
def _compiled_forward(architecture: Architecture) -> parallel.Mapped:
    def forward(variables: Tree, live: Tree, images: jax.Array) -> tuple[jax.Array, ...]:
        (features, logits), sown = infer(
            architecture, variables, images, [CLOSED_SHARE, FUSION_NORMS]
        )
        closed = [
            shares.mean(1, where=live.get(path[-1]))
            for path, (shares,) in sorted(
                traverse_util.flatten_dict(sown.get(CLOSED_SHARE, {})).items()
            )
        ]
        norms = jnp.array(jax.tree.leaves(sown.get(FUSION_NORMS))).reshape(len(images), -1)
        return l2_normalise(features), logits, jnp.array(closed).reshape(-1, len(images)).T, norms

    return parallel.on_local_devices(forward)


class Embedder:
    """Maps uint8 [count, height, width, 3] images to their `Embedding` under one network."""

    def __init__(self, architecture: Architecture, variables: Tree) -> None:
        self._forward = _compiled_forward(architecture)
        self._layout = channel_layout(Network(architecture))
        self._variables = variables
        self._live = regions.live_channels(variables, self._layout)
        self._whole = parallel.replicate((variables, self._live))

    def __call__(self, images: np.ndarray) -> Embedding:
        work = math.prod(images.shape[:3]) * parameters_without_head(self._variables["params"])
        has_faded = not all(live.all() for live in self._live.values())
        if has_faded and jax.default_backend() == "cpu" and work > _WORK_WORTH_A_COMPILATION:
            return self._without_faded_channels(images)
        return self._in_batches(self._whole, images)

    def _without_faded_channels(self, images: np.ndarray) -> Embedding:
        narrow = regions.compact(self._variables, self._layout, self._live)
        all_live = {space: live[live] for space, live in self._live.items()}
        embedding = self._in_batches(parallel.replicate((narrow, all_live)), images)
        live = self._live[self._layout["params"]["head"]["kernel"].reads]
        features = np.zeros((len(images), len(live)), np.float32)
        features[:, live] = embedding.features
        return embedding._replace(features=features)

    def _in_batches(self, network: Tree, images: np.ndarray) -> Embedding:
        def forward(batch: np.ndarray) -> Tree:
            return self._forward(*network, parallel.shard(batch))

        per_device = _IMAGES_PER_DEVICE if len(images) > _FEW_IMAGES else 1
        return Embedding(*in_batches(forward, images, per_device))
