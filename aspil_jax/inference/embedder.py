"""Runs a trained network over any number of images."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from aspil_jax.data.disk_images import part_of
from aspil_jax.data.images import content_key
from aspil_jax.incremental import regions
from aspil_jax.incremental.branch_cache import BranchCache
from aspil_jax.inference.batching import in_batches
from aspil_jax.models.branches import branch, without_branches
from aspil_jax.models.channels import FeatureMap, Tree
from aspil_jax.models.gbf import FUSION_NORMS
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network, Output, infer
from aspil_jax.models.slm import CLOSED_SHARE
from aspil_jax.models.variables import parameters_without_head, variable_declarations
from aspil_jax.training import parallel
from aspil_jax.training.outcome import Outcome

_IMAGES_PER_DEVICE = 128
_FEW_IMAGES = 8  # up to this many run one per device, so that one photo does not cost a batch
# In pixels times parameters: about 800 CIFAR images through ResNet-18. Past it, a CPU saves more by
# dropping the faded channels than it spends compiling the narrower network.
_WORK_WORTH_A_COMPILATION = 1e13


class Embedding(NamedTuple):
    """A network's outputs, with one row for each image."""

    features: np.ndarray  # of unit length
    logits: np.ndarray  # for the head's whole capacity
    lengths: np.ndarray  # of the features, before they were normalised
    closed_shares: np.ndarray  # of each SLM level's mask, over the channels that have not faded
    fusion_norms: np.ndarray  # of GBF's gated sum and of its fused map; no columns without GBF


Embedder = Callable[[np.ndarray], Embedding]  # of uint8 [count, height, width, 3] images


def _rows(features: jax.Array, logits: jax.Array) -> tuple[jax.Array, ...]:
    return l2_normalise(features), logits, jnp.linalg.norm(features, axis=1)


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
        return *_rows(features, logits), jnp.array(closed).reshape(-1, len(images)).T, norms

    return parallel.on_local_devices(forward)


@functools.cache
def _compiled_branch(architecture: Architecture) -> parallel.Mapped:
    """Returns a function that gives one branch's [images, views, features]."""
    network = Network(architecture)

    def forward(variables: Tree, images: jax.Array) -> jax.Array:
        views = [images, jnp.flip(images, 2)] if architecture.averages_flips else [images]
        each = [network.apply(variables, view, Mode(), method="pooled")[0] for view in views]
        return jnp.stack([pooled.values for pooled in each], 1)

    return parallel.on_local_devices(forward)


@functools.cache
def _compiled_head(architecture: Architecture) -> parallel.Mapped:
    """Returns a function from [images, branches, views, features] to features and logits."""
    network = Network(architecture)

    def forward(variables: Tree, rows: jax.Array) -> tuple[jax.Array, ...]:
        def of_view(view: jax.Array) -> Output:
            pooled = [FeatureMap(values, None) for values in jnp.unstack(view, axis=1)]
            return Output(*network.apply(variables, pooled, method="classify"))

        features, logits = jax.vmap(of_view, 2)(rows)
        return _rows(features.mean(0), logits.mean(0))

    return parallel.on_local_devices(forward)


def _batch_per_device(images: np.ndarray) -> int:
    return _IMAGES_PER_DEVICE if len(images) > _FEW_IMAGES else 1


def _mapped(forward: parallel.Mapped, network: Tree, rows: np.ndarray, per_device: int) -> Tree:
    return in_batches(lambda batch: forward(*network, parallel.shard(batch)), rows, per_device)


class _WholeNetwork:
    def __init__(self, architecture: Architecture, variables: Tree) -> None:
        self._forward = _compiled_forward(architecture)
        self._declarations = variable_declarations(Network(architecture))
        self._variables = variables
        self._live = regions.live_channels(variables, self._declarations)
        self._whole = parallel.replicate((variables, self._live))

    def __call__(self, images: np.ndarray) -> Embedding:
        work = math.prod(images.shape[:3]) * parameters_without_head(self._variables["params"])
        has_faded = not all(live.all() for live in self._live.values())
        if has_faded and jax.default_backend() == "cpu" and work > _WORK_WORTH_A_COMPILATION:
            return self._without_faded_channels(images)
        return self._in_batches(self._whole, images)

    def _without_faded_channels(self, images: np.ndarray) -> Embedding:
        narrow = regions.compact(self._variables, self._declarations, self._live)
        all_live = {space: live[live] for space, live in self._live.items()}
        embedding = self._in_batches(parallel.replicate((narrow, all_live)), images)
        live = self._live[self._declarations["params"]["head"]["kernel"].reads]
        features = np.zeros((len(images), len(live)), np.float32)
        features[:, live] = embedding.features
        return embedding._replace(features=features)

    def _in_batches(self, network: Tree, images: np.ndarray) -> Embedding:
        return Embedding(*_mapped(self._forward, network, images, _batch_per_device(images)))


class _BranchByBranch:
    """Runs the branches in turn, so that one compiled program serves any number of them."""

    def __init__(
        self, architecture: Architecture, variables: Tree, cache: BranchCache | None
    ) -> None:
        self._forward = _compiled_branch(dataclasses.replace(architecture, branches=1, capacity=1))
        self._classify, self._cache = _compiled_head(architecture), cache
        self._branches = [branch(variables, n + 1) for n in range(architecture.branches)]
        self._on_devices = parallel.replicate(self._branches)
        self._head = parallel.replicate(without_branches(variables))

    def __call__(self, images: np.ndarray) -> Embedding:
        per_device = _batch_per_device(images)

        def computed(on_devices: Tree, places: list[int] | slice = np.s_[:]) -> np.ndarray:
            return _mapped(self._forward, [on_devices], part_of(images, places), per_device)

        # A batch of another size rounds otherwise, and a resumed run must find the same values.
        if self._cache and per_device == _IMAGES_PER_DEVICE:
            keys = list(map(content_key, images))
            each = [
                self._cache.features(on_host, keys, functools.partial(computed, on_devices))
                for on_host, on_devices in zip(self._branches, self._on_devices, strict=True)
            ]
        else:
            each = list(map(computed, self._on_devices))
        features, logits, lengths = _mapped(
            self._classify, [self._head], np.stack(each, 1), per_device
        )
        unmeasured = np.zeros((len(images), 0), np.float32)
        return Embedding(features, logits, lengths, unmeasured, unmeasured)


def embedder_of(
    architecture: Architecture, variables: Tree, cache: BranchCache | None = None
) -> Embedder:
    """Returns the function that gives the `Embedding` of images under one network."""
    if architecture.has_separate_branches:
        return _BranchByBranch(architecture, variables, cache)
    return _WholeNetwork(architecture, variables)


def embed(outcome: Outcome, images: np.ndarray) -> Embedding:
    """Returns the unit `features` and the `logits` of `images` under the outcome's network."""
    return embedder_of(outcome.architecture, outcome.variables, outcome.branch_cache)(images)
