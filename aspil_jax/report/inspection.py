"""Inspects a saved network on the images that its workdir keeps, so it needs no data set."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from flax import traverse_util

from aspil_jax.data.images import LabelledImages
from aspil_jax.incremental import metrics, regions
from aspil_jax.inference.predictor import Predictor, Scored
from aspil_jax.models.channels import Tree
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Architecture, Network, parameter_declarations
from aspil_jax.models.slm import MASKS
from aspil_jax.models.variables import variable_declarations
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.storage.workdir import Workdir

_IMAGES_PER_MASK = 32
_FEATURES_PER_CLASS = 20


@functools.partial(jax.jit, static_argnums=0)
def _mean_masks(architecture: Architecture, variables: Tree, images: jax.Array) -> Tree:
    _, sown = Network(architecture).apply(variables, images, Mode(), mutable=MASKS)
    return {path[-1]: mask.mean(0) for path, (mask,) in traverse_util.flatten_dict(sown).items()}


class Inspection:
    def __init__(self, folder: Workdir, task: int | None) -> None:
        last = folder.snapshot()
        self.snapshot = snapshot = last if task is None else folder.snapshot(task)
        self.class_names = snapshot.class_names
        self.task_ends = np.cumsum(snapshot.task_sizes)
        self.images, self.images_are = snapshot.memory, "exemplars"
        if snapshot.encoder:  # it may keep every image's features
            self.images = self.images.first_of_each_class(_FEATURES_PER_CLASS)
        if snapshot.results["edits"] != last.results["edits"]:  # other labels
            last = snapshot
        if last.held_out_set and len(last.held_out_set.held_out.labels):
            self.images = last.held_out_set.held_out.of_classes(0, len(self.class_names))
            self.images_are = "held-out images"
        self.network = snapshot if isinstance(snapshot, NetworkSnapshot) else None

    @functools.cached_property
    def scored(self) -> Scored:
        return Predictor(self.snapshot).of_kept(self.images.images)

    @functools.cached_property
    def confusion(self) -> np.ndarray | None:
        """The confusion matrix of the whole test set.

        A snapshot from an edit or an older release has none. The held-out images then stand in
        for the test set, and without them the result is None.
        """
        if self.snapshot.confusion is not None or self.images_are == "exemplars":
            return self.snapshot.confusion
        return metrics.Answered(self.scored.logits, self.images.labels, self.images_are).confusion

    def principal_components(self) -> np.ndarray:
        """Returns the features' first two principal components, as [images, 2]."""
        centred = self.scored.features - self.scored.features.mean(0)
        return centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T

    def masks_by_task(self) -> dict[int, dict[str, np.ndarray]]:
        """Returns, by task and SLM level, the [height, width, live channels] mean of the masks."""
        assert self.network
        architecture, variables = self.network.architecture, self.network.variables
        live = regions.live_channels(variables, variable_declarations(Network(architecture)))
        masks = {}
        for task, images in self._images_by_task():
            chosen = np.resize(np.argsort(images.places_in_class(), stable=True), _IMAGES_PER_MASK)
            means = jax.device_get(_mean_masks(architecture, variables, images.images[chosen]))
            masks[task] = {
                space: mean[..., live.get(space, np.s_[:])] for space, mean in means.items()
            }
        return masks

    def _images_by_task(self) -> Iterator[tuple[int, LabelledImages]]:
        for task, size in enumerate(self.snapshot.task_sizes, 1):
            end = self.task_ends[task - 1]
            if len((images := self.images.of_classes(end - size, end)).labels):
                yield task, images

    def gammas(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns every ranked |γ|, and whether each one's channel is old."""
        assert self.network
        declarations = parameter_declarations(self.network.architecture)
        by_space = regions.gammas_by_space(self.network.variables["params"], declarations)
        pairs = [(g, self.network.regions[space]) for space, gs in by_space.items() for g in gs]
        values, is_old = map(np.concatenate, zip(*pairs, strict=True))
        return np.abs(values), is_old
