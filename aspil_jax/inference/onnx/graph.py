"""An ONNX graph under construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

INPUT = "images"

Value = str | np.ndarray  # the name of a computed tensor, or a constant


class Graph:
    def __init__(self, batch: Any) -> None:
        """`batch` is the symbolic dimension with which the function was traced."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._batch = batch

    def add(self, operator: str, *inputs: Value, name: str = "", **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(
            onnx.helper.make_node(operator, list(map(self._named, inputs)), [name], **attributes)
        )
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
        return self.add("Reshape", x, integers(sizes) if sizes.count(-1) < 2 else self.sizes(shape))

    def sizes(self, shape: Sequence[Any]) -> Value:
        """Returns `shape` as a tensor. Each size is a number, or a multiple of the batch's."""
        fixed = [size if isinstance(size, int) else 0 for size in shape]
        factors = [0 if isinstance(size, int) else int(size // self._batch) for size in shape]
        if not any(factors):
            return integers(fixed)
        varying = self.add("Mul", self.add("Shape", INPUT, end=1), integers(factors))
        return self.add("Add", varying, integers(fixed))

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(onnx.numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def integers(values: Any) -> np.ndarray:
    return np.array(list(values), np.int64)
