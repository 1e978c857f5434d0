"""What `learn` costs on many images and classes, and what a small change costs after it.

python -m benchmarks.encoder_scale IMAGES CLASSES

It leaves out the encoder's own work: the encoder is a random one-block ViT with 384 features, on
noise of 8x8 pixels. Each call runs in a new process, and is timed from after its imports.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from aspil_jax.learners import course
from aspil_jax.models.backbones.vit import ViT
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape
from aspil_jax.photos.edits import rename
from aspil_jax.photos.learn import learn
from aspil_jax.system import runtime
from aspil_jax.system.terminal import silenced

_SHAPE = EncoderShape(side=8, width=384, blocks=1, patch=8, heads=6, hidden=8)


def _noise(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (count, 8, 8, 3), np.uint8)


def _first_call(workdir: Path, images: int, classes: int) -> None:
    vit = ViT(_SHAPE.patch, _SHAPE.width, _SHAPE.blocks, _SHAPE.heads, _SHAPE.hidden)
    variables = jax.device_get(jax.jit(vit.init)(jax.random.key(0), _noise(1, 0) / 255))
    with mock.patch.object(course, "load_encoder", return_value=Encoder(_SHAPE, variables)):
        learn(workdir, _noise(images, 0), np.arange(images) % classes, encoder="stand-in")


def _five_more(workdir: Path, _: int, classes: int) -> None:
    learn(workdir, _noise(5, 1), np.arange(5) % classes)


def _rename(workdir: Path, *_: int) -> None:
    rename(workdir, "0", "zero")


def _measured(call: Callable[..., None], *arguments: object) -> tuple[float, float]:
    runtime.tune_process()
    started = time.process_time()
    with silenced():
        call(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.encoder_scale", description=__doc__)
    parser.add_argument("images", type=int)
    parser.add_argument("classes", type=int)
    flags, times = parser.parse_args(), []
    calls = {"The first call": _first_call, "Five more images": _five_more, "A rename": _rename}
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls.items():
            started, arguments = time.time(), (Path(folder), flags.images, flags.classes)
            with multiprocessing.get_context("spawn").Pool(1) as process:
                seconds, peak = process.apply(_measured, (call, *arguments))
            files = [file.stat() for file in Path(folder).rglob("*") if file.is_file()]
            written = sum(file.st_size for file in files if file.st_mtime >= started)
            times.append(seconds)
            print(
                f"{name}: {seconds:.1f} CPU-seconds ({seconds / times[0]:.3f} of the first), "
                f"{written / 1e6:.2f} MB written, {peak:.2f} GB at the peak"
            )


if __name__ == "__main__":
    main()
