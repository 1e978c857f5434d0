"""Size and latency of a model's export, with its free channels and without them.

python -m benchmarks.export WORKDIR
"""

import argparse
import functools
import statistics
import timeit
from collections.abc import Callable

import jax
import numpy as np

from aspil_jax.inference import exports
from aspil_jax.storage.workdir import Workdir

_BATCHES = (1, 64)
_REPEATS = 15


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.export", description=__doc__)
    parser.add_argument("workdir")
    snapshot = Workdir(parser.parse_args().workdir).snapshot()
    exported = [
        exports.exported(snapshot, snapshot.variables, snapshot.class_means),
        exports.exported(snapshot, *exports.without_free_channels(snapshot)),
    ]
    rows = {"File, MB": [len(export.serialize()) / 1e6 for export in exported]}
    for batch in _BATCHES:
        images = np.zeros((batch, *snapshot.image_shape), np.uint8)
        calls = [functools.partial(jax.jit(export.call), images) for export in exported]
        rounds = [[_milliseconds(call) for call in calls] for _ in range(_REPEATS)]
        rows[f"Batch of {batch}, ms"] = [statistics.median(t) for t in zip(*rounds, strict=True)]
    print("| | Whole network | Export | Ratio |\n| --- | --- | --- | --- |")
    for name, (whole, narrow) in rows.items():
        print(f"| {name} | {whole:.1f} | {narrow:.1f} | {narrow / whole:.2f} |")


def _milliseconds(call: Callable[[], object]) -> float:
    return 1000 * timeit.timeit(lambda: jax.block_until_ready(call()), number=1)


if __name__ == "__main__":
    main()
