"""Whether an experiment's memory stays level, and its input keeps up, on a set of ImageNet's size.

python -m benchmarks.large_set FOLDER [--images=130000] [--tasks=10]

It generates ImageNet-100's tree in FOLDER, where each image takes 0.16 MB once decoded, and deletes
it afterwards. It then runs the tasks of `imagenet100.py`, for one epoch each, and of
`simplecil`. The network is one convolution and the encoder one narrow block, so the peaks are the
data's, and the steps are far shorter than a real network's. Each part has a new process.
"""

import argparse
import functools
import multiprocessing
import os
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from aspil_jax import extend
from aspil_jax.config.files import load_bundled
from aspil_jax.data.sources.imagenet import CLASSES_OF_100
from aspil_jax.data.tasks import load_curriculum
from aspil_jax.experiment.run import train
from aspil_jax.learners import course
from aspil_jax.models.backbones.vit import ViT
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape
from aspil_jax.system import runtime
from aspil_jax.system.terminal import silenced
from aspil_jax.training.batches import Batches, StreamedImages

_SIDE, _BATCH, _BATCHES_READ = 224, 128, 50
_ENCODER = EncoderShape(side=_SIDE, width=8, blocks=1, patch=56, heads=1, hidden=8)


class _Patches(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        return nn.Conv(16, (4, 4), 28)(images).reshape(len(images), -1)


def _generate(root: Path, images: int) -> None:
    """Writes JPEGs in their class's colour, each with its own corner. One in 27 is held out."""
    random = np.random.default_rng(0)
    for name in CLASSES_OF_100:
        picture = Image.new("RGB", (_SIDE, _SIDE), tuple(random.integers(0, 256, 3)))
        for split in ("train", "val"):
            (root / split / name).mkdir(parents=True)
        for number in range(images // len(CLASSES_OF_100)):
            picture.paste(Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)))
            picture.save(root / ("train" if number % 27 else "val") / name / f"{number}.JPEG")


def _config(root: Path, tasks: int = 10, file: str = "imagenet100.py") -> ConfigDict:
    config = load_bundled(file)
    config.data.name, config.data.dir = "imagenet100", str(root / "data")
    config.data.task_sizes = config.data.task_sizes[:tasks]
    return config


def _decode(root: Path) -> str:
    return f"{load_curriculum(_config(root).data).train.images.nbytes / 1e9:.1f} GB to train on"


def _drop_from_page_cache() -> None:
    for file in (runtime.cache_folder() / "decoded").iterdir():
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read(root: Path) -> str:
    images = StreamedImages(load_curriculum(_config(root).data).train)
    _drop_from_page_cache()
    started, cpu = time.monotonic(), time.process_time()
    count = _BATCH * sum(1 for _ in images.batches(np.uint32(0), _BATCH, 1, range(_BATCHES_READ)))
    return (
        f"{count / (time.monotonic() - started):,.0f} images a second from a cold disk, and "
        f"{count / (time.process_time() - cpu):,.0f} a CPU-second"
    )


def _network(tasks: int, root: Path) -> str:
    extend.add_backbone("patches", _Patches())
    config = _config(root, tasks)
    config.method, config.model.backbone, config.data.augment = "replay", "patches", "none"
    config.train.epochs, config.train.optimiser, config.replay.rate = 1, "sgd", 1e-3
    waits, batches = [], StreamedImages.batches

    def timed(*arguments: Any) -> Iterator[Batches]:
        started = time.monotonic()
        for batch in batches(*arguments):
            waits.append(time.monotonic() - started)
            yield batch
            started = time.monotonic()

    _drop_from_page_cache()
    with mock.patch.object(StreamedImages, "batches", timed):
        results = train(config, root / "network")
    seconds = sum(task["train"] for task in results["seconds"])
    return (
        f"{len(waits):,} streamed steps of {1000 * seconds / sum(results['steps']):.0f} ms waited "
        f"{sum(waits) / seconds:.1%} of their time"
    )


def _encoder(tasks: int, root: Path) -> str:
    vit = ViT(_ENCODER.patch, _ENCODER.width, _ENCODER.blocks, _ENCODER.heads, _ENCODER.hidden)
    variables = jax.jit(vit.init)(jax.random.key(0), np.zeros((1, _SIDE, _SIDE, 3), np.float32))
    config = _config(root, tasks, "cifar100_pretrained.py")
    config.method, encoder = "simplecil", Encoder(_ENCODER, jax.device_get(variables))
    with mock.patch.object(course, "load_encoder", return_value=encoder):
        results = train(config, root / "encoder")
    return f"{sum(results['memory_counts']):,} training images encoded"


def _measured(part: Callable[[Path], str], root: Path) -> str:
    runtime.tune_process()
    warnings.filterwarnings("ignore", ".*in the published set")
    started = time.process_time()
    with silenced():
        outcome = part(root)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{time.process_time() - started:.0f} CPU-seconds, {peak:.2f} GB at the peak; {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large_set", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=130_000)
    parser.add_argument("--tasks", type=int, default=10, help="how many of the ten to run")
    flags = parser.parse_args()
    parts: dict[str, Callable[[Path], str]] = {
        "Decoding": _decode,
        "Reading": _read,
        "A network": functools.partial(_network, flags.tasks),
        "An encoder": functools.partial(_encoder, flags.tasks),
    }
    with tempfile.TemporaryDirectory(dir=flags.folder) as folder:
        os.environ["XDG_CACHE_HOME"] = str((root := Path(folder).absolute()) / "cache")
        _generate(root / "data", flags.images)
        for name, part in parts.items():
            with multiprocessing.get_context("spawn").Pool(1) as process:
                print(f"{name}: {process.apply(_measured, (part, root))}", flush=True)


if __name__ == "__main__":
    main()
