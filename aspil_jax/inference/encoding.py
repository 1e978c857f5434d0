"""Runs a frozen encoder over any number of images, a batch at a time and once for each image."""

import functools
import math
import time
from pathlib import Path

import jax
import numpy as np

from aspil_jax.data.images import content_key
from aspil_jax.data.pixels import fitted_arrays
from aspil_jax.errors import TimeLimitError
from aspil_jax.inference.batching import in_batches
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders import USUAL_SIDE
from aspil_jax.models.encoders.encoder import FEATURE_TYPE, Encoder, EncoderShape
from aspil_jax.storage.feature_cache import FeatureCache
from aspil_jax.system import runtime
from aspil_jax.system.interrupts import sigterm
from aspil_jax.system.terminal import progress_bar
from aspil_jax.training import parallel

_IMAGES_PER_CPU = 4  # a CPU is fastest while a batch stays in its cache
IMAGES_AT_A_TIME = 128


@functools.cache
def _compiled_features(shape: EncoderShape, precision: str) -> parallel.Mapped:
    return parallel.on_local_devices(functools.partial(shape.features, precision=precision))


@functools.cache
def _compiled_evidence(shape: EncoderShape) -> parallel.Mapped:
    return jax.jit(shape.evidence)


class Encoding:
    """Maps uint8 [count, height, width, 3] images to [count, 1, 1, width] features."""

    def __init__(
        self,
        encoder: Encoder,
        precision: str,
        cache: Path | None = None,
        deadline: float = math.inf,
    ) -> None:
        """`precision` is `train.precision`, `cache` a folder, and `deadline` a monotonic time."""
        self.encoder, self._cache_folder, self._deadline = encoder, cache, deadline
        if precision == "auto":
            precision = runtime.fastest_product_precision()
        self.precision = precision if encoder.shape.blocks else "float32"

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return 1, 1, self.encoder.shape.width

    def using(self, encoder: Encoder) -> "Encoding":
        return Encoding(encoder, self.precision, self._cache_folder, self._deadline)

    def computed(self, images: np.ndarray) -> np.ndarray:
        """Returns the features without reading or writing the cache."""
        encode = _compiled_features(self.encoder.shape, self.precision)

        def features(batch: np.ndarray) -> jax.Array:
            fitted = fitted_arrays(batch, self.encoder.image_shape)
            return encode(self._variables, parallel.shard(fitted))

        per_gpu = math.ceil(IMAGES_AT_A_TIME / jax.local_device_count())
        per_device = _IMAGES_PER_CPU if jax.default_backend() == "cpu" else per_gpu
        if len(images) < _IMAGES_PER_CPU or self.encoder.shape.side > USUAL_SIDE:
            per_device = 1  # padding costs as much as images do, and large ones take much memory
        return in_batches(features, images, per_device) if len(images) else self._empty(0)

    def evidence(self, image: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Returns a small square map of what each place of a uint8 image adds along `direction`.

        `direction` is a [width] vector among features of unit length, such as the gradient of one
        class's lead over another. A place is positive if the image would lie less far along it
        without that place.
        """
        (fitted,) = fitted_arrays(image[None], self.encoder.image_shape)
        explain = _compiled_evidence(self.encoder.shape)
        return np.asarray(explain(self.encoder.variables, fitted, np.float32(direction).ravel()))

    def cached(self, images: np.ndarray) -> np.ndarray:
        """Returns the features, and computes only those that are not yet in the cache."""
        if not self._cache:
            return self.computed(images)
        keys = list(map(content_key, images))
        found = self._cache.get(keys)
        if missing := {key: place for place, key in enumerate(keys) if key not in found}:
            new = self.computed(images[list(missing.values())])
            self._cache.put(list(missing), new)
            found |= zip(missing, new.reshape(len(new), -1), strict=True)
        return np.array([found[key] for key in keys], FEATURE_TYPE).reshape(-1, *self.feature_shape)

    def with_progress(self, images: np.ndarray) -> np.ndarray:
        """Returns what `cached` does. Past the deadline, it saves one more part and raises."""
        if not self._cache:
            return self.computed(images)
        features = self._empty(len(images))
        with sigterm.waiting(), progress_bar("encoding images", len(images)) as bar:
            for start in range(0, len(images), IMAGES_AT_A_TIME):
                part = slice(start, start + IMAGES_AT_A_TIME)
                saved = self._cache.saved
                features[part] = self.cached(images[part])
                bar.update(len(features[part]))
                must_stop = sigterm.has_come or time.monotonic() >= self._deadline
                if self._cache.saved > saved and must_stop:
                    raise TimeLimitError(
                        f"{sigterm.stopped} while encoding images. The same command resumes."
                    )
        return features

    def _empty(self, count: int) -> np.ndarray:
        return np.empty((count, *self.feature_shape), FEATURE_TYPE)

    @functools.cached_property
    def _cache(self) -> FeatureCache | None:
        name = f"{self.encoder.digest}-{self.precision}.sqlite"
        return FeatureCache(self._cache_folder / name) if self._cache_folder else None

    @functools.cached_property
    def _variables(self) -> Tree:
        def rounded(path: jax.tree_util.KeyPath, leaf: np.ndarray) -> np.ndarray:
            return (
                leaf.astype(jax.numpy.dtype(self.precision)) if path[-1].key == "kernel" else leaf
            )

        return parallel.replicate(jax.tree.map_with_path(rounded, self.encoder.variables))
