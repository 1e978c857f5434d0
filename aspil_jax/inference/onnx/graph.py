"""An ONNX graph under construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

Value = str | np.ndarray  # the name of a computed tensor, or a constant


class Graph:
    def __init__(self, int8: bool = False) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.int8 = int8  # whether the weights are to be stored small
        self._symbols: dict[Any, str] = {}

    def add(self, operator: str, *inputs: Value, name: str = "", **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        names = list(map(self._named, inputs))
        name = name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, x: Value, dtype: Any) -> str:
        return self.add("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return (
            x.transpose(order)
            if isinstance(x, np.ndarray)
            else self.add("Transpose", x, perm=list(order))
        )

    def reshaped(self, x: Value, shape: Sequence[Any]) -> Value:
        if isinstance(x, np.ndarray):
            return x.reshape(shape)
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        if sizes.count(-1) < 2:
            return self.add("Reshape", x, integers(sizes))
        return self.add("Reshape", x, self.sizes(shape), allowzero=1)

    def read_sizes(self, x: str, shape: Sequence[Any]) -> None:
        """Takes all symbolic sizes from the tensor `x`, which has `shape`, from here on."""
        self._symbols = {
            size: self.add("Shape", x, start=axis, end=axis + 1)
            for axis, size in enumerate(shape)
            if not isinstance(size, int)
        }

    def sizes(self, shape: Sequence[Any]) -> Value:
        """Returns `shape` as a tensor. Each size is a product of a number and of symbolic sizes."""
        if all(isinstance(size, int) for size in shape):
            return integers(shape)
        return self.add("Concat", *map(self._size, shape), axis=0)

    def size(self, size: Any) -> Value:
        """Returns one size as a scalar."""
        return self.reshaped(self._size(size), ())

    def _size(self, size: Any) -> Value:
        if isinstance(size, int):
            return integers([size])
        for symbol, name in self._symbols.items():
            if size % symbol == 0:
                return self.add("Mul", name, self._size(size // symbol))
        raise NotImplementedError

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(onnx.numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def integers(values: Any) -> np.ndarray:
    return np.array(list(values), np.int64)
