"""Stores a graph's weights as int8, with nodes that restore them to float32.

onnxruntime works those nodes out once, as it loads the file. Plain int8 by channel moves an
encoder's features by 4 to 10%, which changes 3 to 6% of the answers on look-alike classes. So each
short run of weights has its own scale, and each weight a ninth bit.
"""

import numpy as np

from aspil_jax.inference.onnx.graph import Graph, Value, integers

_LARGEST = 127
_RUNS = range(16, 41)  # how many weights may share a scale
_FEWEST_IN_INT8 = 2**17  # a smaller layer, such as any of MobileNet's, is too sensitive
_FEWEST_THAT_AVERAGE_OUT = 2**22  # as a random projection's errors do, with no help
_QUARTERS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1) / np.float32(2) - 0.25


def stored(graph: Graph, weights: Value, inputs: int, stride: int) -> Value:
    """Returns `weights` as the graph keeps them. An output has `inputs` of them, `stride` apart."""
    if not (graph.int8 and isinstance(weights, np.ndarray) and weights.dtype == np.float32):
        return weights
    if weights.size < _FEWEST_IN_INT8:
        return _from_float16(graph, weights)[0]
    is_fine = weights.size < _FEWEST_THAT_AVERAGE_OUT
    run = max((run for run in _RUNS if is_fine and inputs % run == 0), default=inputs)
    runs = weights.reshape(-1, run, stride)
    scales, rounded = _from_float16(graph, np.abs(runs).max(1, keepdims=True) / _LARGEST)
    exact = runs / np.where(rounded > 0, rounded, 1)
    whole = np.round(exact.clip(-_LARGEST, _LARGEST))
    values = graph.cast(whole.astype(np.int8), np.float32)
    if is_fine and weights.size % 8 == 0:
        quarters = graph.add("Gather", _QUARTERS, graph.cast(np.packbits(exact > whole), np.int32))
        values = graph.add("Add", values, graph.add("Reshape", quarters, integers(runs.shape)))
    return graph.reshaped(graph.add("Mul", values, scales), weights.shape)


def _from_float16(graph: Graph, values: np.ndarray) -> tuple[str, np.ndarray]:
    """Stores `values` in 16 bits, and returns the restored tensor's name and its content."""
    unit = np.array(np.abs(values).max(initial=1e-30) / 2**15, np.float32)
    halves = (values / unit).astype(np.float16)
    return graph.add("Mul", graph.cast(halves, np.float32), unit), halves * unit
