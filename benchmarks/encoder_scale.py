"""Time and peak memory of `learn` on many images and classes, apart from the encoder's own work.

python -m benchmarks.encoder_scale IMAGES CLASSES

The encoder is a random one-block ViT with dinov2-small's 384 features, on noise of 8x8 pixels. Run
it twice, with different sizes, and compare.
"""

import argparse
import os
import resource
import tempfile
import time
from unittest import mock

import jax
import numpy as np

import aspil_jax
from aspil_jax.learners import plan
from aspil_jax.models.backbones.vit import ViT
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape
from aspil_jax.system import runtime
from aspil_jax.system.terminal import silenced

_SHAPE = EncoderShape(side=8, width=384, blocks=1, patch=8, heads=6, hidden=8)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.encoder_scale", description=__doc__)
    parser.add_argument("images", type=int)
    parser.add_argument("classes", type=int)
    flags = parser.parse_args()
    images = np.random.default_rng(0).integers(0, 256, (flags.images, 8, 8, 3), np.uint8)
    vit = ViT(_SHAPE.patch, _SHAPE.width, _SHAPE.blocks, _SHAPE.heads, _SHAPE.hidden)
    variables = jax.device_get(jax.jit(vit.init)(jax.random.key(0), images[:1] / 255))
    runtime.tune_process()
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=folder),
        mock.patch.object(plan, "load_encoder", return_value=Encoder(_SHAPE, variables)),
        silenced(),
    ):
        started = time.process_time()
        aspil_jax.learn(
            f"{folder}/model", images, np.arange(flags.images) % flags.classes, encoder="stand-in"
        )
        seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{seconds:.0f} CPU-seconds, and {peak:.2f} GB at the peak")


if __name__ == "__main__":
    main()
