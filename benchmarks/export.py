"""Size and CPU time of a model's exports, beside `Model.classify` in Python.

python -m benchmarks.export WORKDIR
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import onnxruntime

import aspil_jax

_EXPORTS = {"ONNX": "model.onnx", "ONNX, int8": "int8.onnx", "JAX export": "model.jax"}
_REPEATS_BY_BATCH = {1: 15, 16: 3}

Runner = Callable[[np.ndarray], object]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.export", description=__doc__)
    parser.add_argument("workdir")
    model, runners, sizes = aspil_jax.load(parser.parse_args().workdir), [], []
    with tempfile.TemporaryDirectory() as folder:
        for file in (Path(folder, name) for name in _EXPORTS.values()):
            model.export(file, int8=file.stem == "int8")
            runners.append(_runner(file))
            sizes.append(f"{file.stat().st_size / 1e6:.1f}")
    print("|", *_EXPORTS, "`classify` |", sep=" | ")
    print("| File, MB", *sizes, "|", sep=" | ")
    for batch, repeats in _REPEATS_BY_BATCH.items():
        images = np.zeros((batch, *model.image_shape), np.uint8)
        calls = [functools.partial(run, images) for run in (*runners, model.classify)]
        rounds = [list(map(_milliseconds, calls)) for _ in range(1 + repeats)][1:]  # one compiles
        times = list(map(statistics.median, zip(*rounds, strict=True)))
        cells = " | ".join(f"{one:.1f} ({one / times[0]:.2f})" for one in times)
        print(f"| Batch of {batch}, ms | {cells} |")


def _runner(file: Path) -> Runner:
    if file.suffix != ".onnx":
        return jax.jit(jax.export.deserialize(bytearray(file.read_bytes())).call)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # as many as JAX has
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it counts as work
    session = onnxruntime.InferenceSession(file, options)
    return lambda images: session.run(None, {"images": images})


def _milliseconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    jax.block_until_ready(call())
    return 1000 * (time.process_time() - started)


if __name__ == "__main__":
    main()
