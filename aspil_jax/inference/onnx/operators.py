"""Each JAX primitive that a network may use, as ONNX operators."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax.lax import RoundingMethod

from aspil_jax.inference.onnx.graph import Graph, Value, integers
from aspil_jax.inference.onnx.int8 import stored


class Call(NamedTuple):
    """One use of a primitive."""

    graph: Graph
    inputs: list[Value]
    shapes: list[tuple[Any, ...]]  # of the inputs
    params: dict[str, Any]
    shape: tuple[Any, ...]  # of the first output
    dtype: np.dtype

    def add(self, operator: str, *constants: Value, **attributes: Any) -> str:
        return self.graph.add(operator, *self.inputs, *constants, **attributes)

    def scalar(self, value: float) -> np.ndarray:
        return np.array(value, self.dtype)


Operator = Callable[[Call], Value | list[Value]]

_ARITHMETIC = ("abs", "add", "div", "floor", "max", "min", "mul", "neg", "pow", "sign", "sub")
_OTHERS = ("and", "cos", "erf", "exp", "log", "not", "or", "sin", "sqrt", "tanh")
_SAME = {
    **{name: name.capitalize() for name in _ARITHMETIC + _OTHERS},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _require(is_supported: bool) -> None:
    if not is_supported:
        raise NotImplementedError


def _reduce(operator: str, call: Call) -> Value:
    return call.add(operator, integers(call.params["axes"]), keepdims=0, noop_with_empty_axes=1)


def _reshape(call: Call) -> Value:
    x = call.graph.transposed(call.inputs[0], call.params["dimensions"] or ())
    return call.graph.reshaped(x, call.shape)


def _broadcast(call: Call) -> Value:
    given = dict(zip(call.params["broadcast_dimensions"], call.shapes[0], strict=True))
    shape = tuple(given.get(axis, 1) for axis in range(len(call.shape)))
    x = call.graph.reshaped(call.inputs[0], shape)
    return x if shape == call.shape else call.graph.add("Expand", x, call.graph.sizes(call.shape))


def _sliced(call: Call, starts: Any, stops: Any, steps: Any) -> Value:
    bounds = map(call.graph.sizes, (starts, stops, range(len(call.shapes[0])), steps))
    return call.graph.add("Slice", call.inputs[0], *bounds)


def _slice(call: Call) -> Value:
    steps = call.params["strides"] or [1] * len(call.shape)
    return _sliced(call, call.params["start_indices"], call.params["limit_indices"], steps)


def _dynamic_slice(call: Call) -> Value:
    _require(all(isinstance(start, np.ndarray) for start in call.inputs[1:]))
    starts = list(map(int, call.inputs[1:]))
    stops = [start + size for start, size in zip(starts, call.shape, strict=True)]
    return _sliced(call, starts, stops, [1] * len(starts))


def _reverse(call: Call) -> Value:
    axes = call.params["dimensions"]
    start, stop = (integers([end] * len(axes)) for end in (-1, np.iinfo(np.int64).min))
    return call.add("Slice", start, stop, integers(axes), start)


def _split(call: Call) -> list[Value]:
    axis, stops = integers([call.params["axis"]]), np.cumsum(call.params["sizes"])
    bounds = zip(stops - call.params["sizes"], stops, strict=True)
    return [call.add("Slice", integers([start]), integers([stop]), axis) for start, stop in bounds]


def _gather(call: Call) -> Value:
    """Translates indexing by constants, which is what a slice with a step becomes."""
    (x, indices), numbers = call.inputs, call.params["dimension_numbers"]
    if not isinstance(indices, np.ndarray):
        raise NotImplementedError
    indexed, sizes, shape = numbers.start_index_map, call.params["slice_sizes"], call.shapes[0]
    rank = len(shape)
    if indices.ndim == 1:  # one window
        starts = [int(dict(zip(indexed, indices, strict=True)).get(a, 0)) for a in range(rank)]
        stops = [start + size for start, size in zip(starts, sizes, strict=True)]
        return call.graph.reshaped(_sliced(call, starts, stops, [1] * rank), call.shape)
    others = [axis for axis in range(rank) if axis not in indexed]
    _require(sorted(indexed) == sorted(numbers.collapsed_slice_dims))
    _require(all(sizes[axis] == shape[axis] for axis in others))
    picked = call.graph.add(
        "GatherND", call.graph.transposed(x, [*indexed, *others]), indices.astype(np.int64)
    )
    chosen = [axis for axis in range(len(call.shape)) if axis not in numbers.offset_dims]
    return call.graph.transposed(picked, np.argsort([*chosen, *numbers.offset_dims]).tolist())


def _pad(call: Call) -> Value:
    before, after, between = zip(*call.params["padding_config"], strict=True)
    _require(not any(between))
    return call.graph.add("Pad", call.inputs[0], integers(before + after), call.inputs[1])


def _stack(call: Call) -> Value:
    axis = call.params["axis"]
    parts = (call.graph.add("Unsqueeze", x, integers([axis])) for x in call.inputs)
    return call.graph.add("Concat", *parts, axis=axis)


def _iota(call: Call) -> Value:
    _require(len(call.shape) == 1)
    graph, (start, step) = call.graph, map(np.asarray, integers([0, 1]))
    return graph.cast(graph.add("Range", start, graph.size(call.shape[0]), step), call.dtype)


def _round(call: Call) -> Value:
    _require(call.params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN)
    return call.add("Round")


def _select(call: Call) -> Value:
    _require(len(call.inputs) == 3)
    condition, if_false, if_true = call.inputs
    return call.graph.add("Where", condition, if_true, if_false)


def _product(call: Call) -> Value:
    """Makes each operand a stack of matrices, and multiplies those."""
    graph, matrices = call.graph, []
    for side, (x, shape) in enumerate(zip(call.inputs, call.shapes, strict=True)):
        summed, stacked = (list(axes[side]) for axes in call.params["dimension_numbers"])
        free = [axis for axis in range(len(shape)) if axis not in summed + stacked]
        rows, columns = (summed, free) if side else (free, summed)
        sizes = [math.prod(shape[axis] for axis in axes) for axes in (rows, columns)]
        x = graph.transposed(x, stacked + rows + columns)
        x = graph.reshaped(x, [*(shape[axis] for axis in stacked), *sizes])
        matrices.append(
            x.astype(call.dtype) if isinstance(x, np.ndarray) else graph.cast(x, call.dtype)
        )
    product = graph.add("MatMul", matrices[0], stored(graph, matrices[1], *sizes))
    return graph.reshaped(product, call.shape)


def _convolution(call: Call) -> Value:
    graph, params = call.graph, call.params
    *orders, output = params["dimension_numbers"]
    x, kernel = map(graph.transposed, call.inputs, orders)
    before, after = zip(*params["padding"], strict=True)
    _require(set(params["lhs_dilation"]) == {1} and min(before + after) >= 0)
    y = graph.add(
        "Conv",
        x,
        stored(graph, kernel, math.prod(call.shapes[1][axis] for axis in orders[1][1:]), 1),
        strides=params["window_strides"],
        pads=before + after,
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.transposed(y, np.argsort(output).tolist())


def _pool(is_sum: bool, call: Call) -> Value:
    graph, params, window = call.graph, call.params, call.params["window_dimensions"]
    _require(len(window) == 4 and window[0] == window[3] == 1)
    _require({*params["base_dilation"], *params["window_dilation"]} == {1})
    before, after = zip(*params["padding"][1:3], strict=True)
    x = graph.transposed(call.inputs[0], _TO_CHANNELS_FIRST)
    sizes = {
        "kernel_shape": window[1:3],
        "strides": params["window_strides"][1:3],
        "pads": before + after,
    }
    if is_sum:
        mean = graph.add("AveragePool", x, count_include_pad=1, **sizes)
        return graph.transposed(
            graph.add("Mul", mean, call.scalar(math.prod(window))), _TO_CHANNELS_LAST
        )
    return graph.transposed(graph.add("MaxPool", x, **sizes), _TO_CHANNELS_LAST)


def _plain(operator: str) -> Operator:
    return lambda call: call.add(operator)


OPERATORS: dict[str, Operator] = {
    **{name: _plain(operator) for name, operator in _SAME.items()},
    **{name: functools.partial(_reduce, operator) for name, operator in _REDUCTIONS.items()},
    **dict.fromkeys(("copy", "stop_gradient", "optimization_barrier"), lambda call: call.inputs),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda call: call.add("Concat", axis=call.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda call: call.graph.cast(call.inputs[0], call.dtype),
    "dim_as_value": lambda call: call.graph.cast(call.graph.size(call.params["dim"]), call.dtype),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "erfc": lambda call: call.graph.add("Sub", call.scalar(1), call.add("Erf")),
    "expm1": lambda call: call.graph.add("Sub", call.add("Exp"), call.scalar(1)),
    "gather": _gather,
    "integer_pow": lambda call: call.add("Pow", call.scalar(call.params["y"])),
    "iota": _iota,
    "log1p": lambda call: call.graph.add("Log", call.add("Add", call.scalar(1))),
    "ne": lambda call: call.graph.add("Not", call.add("Equal")),
    "pad": _pad,
    "reduce_window_max": functools.partial(_pool, False),
    "reduce_window_sum": functools.partial(_pool, True),
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "rsqrt": lambda call: call.graph.add("Reciprocal", call.add("Sqrt")),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda call: call.add("Mul", call.inputs[0]),
    "squeeze": lambda call: call.graph.reshaped(call.inputs[0], call.shape),
    "stack": _stack,
    "transpose": lambda call: call.graph.transposed(call.inputs[0], call.params["permutation"]),
}
