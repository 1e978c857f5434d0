"""Walks a traced function, works out what is constant, and turns the rest into ONNX nodes."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from jax.extend import core

from aspil_jax.errors import InputError
from aspil_jax.inference.onnx.graph import INPUT, Graph, Value
from aspil_jax.inference.onnx.operators import OPERATORS, Call
from aspil_jax.version import VERSION

_PRODUCER = "aspil_jax"
_OPSET, _IR_VERSION = 18, 8  # onnxruntime reads them from 1.14 on
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "checkpoint",
    "remat2",
    "custom_jvp_call",
    "custom_vjp_call",
)


def translated(
    function: Callable[[jax.Array], Mapping[str, Any]],
    images: jax.ShapeDtypeStruct,
    order: Sequence[str],
    metadata: dict[str, str],
) -> onnx.ModelProto:
    """Returns `function` as a model, whose outputs come in `order`. The batch is symbolic."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(images)
    graph = Graph(images.shape[0])
    for name, value in zip(sorted(shapes), _outputs(graph, traced, [INPUT]), strict=True):
        graph.add("Identity", value, name=name)
    outputs = [_described(name, shapes[name]) for name in order if name in shapes]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(
            graph.nodes, "classifier", [_described(INPUT, images)], outputs, graph.constants
        ),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=_PRODUCER,
        producer_version=VERSION,
    )
    onnx.helper.set_model_props(model, metadata)
    return model


def is_ours(content: bytes) -> bool:
    with contextlib.suppress(DecodeError):
        return onnx.load_from_string(content).producer_name == _PRODUCER
    return False


def _described(name: str, array: jax.ShapeDtypeStruct) -> onnx.ValueInfoProto:
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", *array.shape[1:]])


def _outputs(graph: Graph, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    program, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    values: dict[Any, Value] = dict(zip(program.constvars, map(np.asarray, constants), strict=True))
    values |= zip(program.invars, inputs, strict=True)

    def value_of(variable: Any) -> Value:
        is_literal = isinstance(variable, core.Literal)
        return np.asarray(variable.val, variable.aval.dtype) if is_literal else values[variable]

    for equation in _needed(program):
        results = _results(graph, equation, list(map(value_of, equation.invars)))
        values |= zip(equation.outvars, results, strict=True)
    return list(map(value_of, program.outvars))


def _needed(program: core.Jaxpr) -> list[core.JaxprEqn]:
    """Returns the equations on which an output depends. A network also computes measures."""
    wanted, needed = set(map(id, program.outvars)), []
    for equation in reversed(program.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            needed.append(equation)
    return needed[::-1]


def _results(graph: Graph, equation: Any, inputs: list[Value]) -> list[Value]:
    primitive, params, output = equation.primitive, equation.params, equation.outvars[0].aval
    if primitive.name in _CALLS:
        return _outputs(graph, params["jaxpr" if "jaxpr" in params else "call_jaxpr"], inputs)
    is_constant = all(isinstance(value, np.ndarray) for value in inputs)
    if is_constant and not any(map(jax.export.is_symbolic_dim, output.shape)):
        results = primitive.bind(*inputs, **params)
        return list(map(np.asarray, results if primitive.multiple_results else [results]))
    shapes = [variable.aval.shape for variable in equation.invars]
    try:
        translate = OPERATORS[primitive.name]
        results = translate(Call(graph, inputs, shapes, params, output.shape, output.dtype))
    except (KeyError, NotImplementedError) as error:
        raise InputError(
            f"This network uses JAX's {primitive.name} in a way that has no ONNX translation here. "
            "Export it for JAX instead, as in --out=model.jax."
        ) from error
    return results if isinstance(results, list) else [results]
