"""Size and latency of a model's exports, beside those of its whole network under JAX.

python -m benchmarks.export WORKDIR
"""

import argparse
import functools
import os
import statistics
import timeit
from collections.abc import Callable

import jax
import numpy as np
import onnxruntime

from aspil_jax.inference import exports
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.workdir import Workdir

_BATCHES = (1, 16)
_REPEATS = 5


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.export", description=__doc__)
    parser.add_argument("workdir")
    predictor = Predictor(whole := Workdir(parser.parse_args().workdir).snapshot())
    narrow = exports.without_free_channels(whole)
    files = [
        exports.as_jax(one, exports.classifying(one, predictor, None)) for one in (whole, narrow)
    ]
    runners = [jax.jit(jax.export.deserialize(bytearray(file)).call) for file in files]
    files.append(exports.as_onnx(narrow, exports.classifying(narrow, predictor, None), None))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # as many as JAX has
    session = onnxruntime.InferenceSession(files[-1], options)
    rows = {"File, MB": [len(file) / 1e6 for file in files]}
    for batch in _BATCHES:
        images = np.zeros((batch, *whole.image_shape), np.uint8)
        calls = [functools.partial(runner, images) for runner in runners]
        calls.append(functools.partial(session.run, None, {"images": images}))
        rounds = [[_milliseconds(call) for call in calls] for _ in range(_REPEATS)]
        rows[f"Batch of {batch}, ms"] = [statistics.median(t) for t in zip(*rounds, strict=True)]
    print("| | Whole network | JAX export | ONNX export |\n| --- | --- | --- | --- |")
    for name, (first, *others) in rows.items():
        cells = " | ".join(f"{value:.1f} ({value / first:.2f})" for value in others)
        print(f"| {name} | {first:.1f} | {cells} |")


def _milliseconds(call: Callable[[], object]) -> float:
    return 1000 * timeit.timeit(lambda: jax.block_until_ready(call()), number=1)


if __name__ == "__main__":
    main()
