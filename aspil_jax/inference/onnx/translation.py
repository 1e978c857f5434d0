"""Walks a traced function, works out what is constant, and turns the rest into ONNX nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from aspil_jax.errors import InputError
from aspil_jax.inference.onnx.graph import Graph, Value
from aspil_jax.inference.onnx.operators import OPERATORS, Call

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
    graph: Graph, function: Callable[[jax.Array], Any], x: str, given: jax.ShapeDtypeStruct
) -> tuple[Any, Any]:
    """Adds `function` of the tensor `x` to the graph, and returns its outputs and their shapes."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(given)
    graph.read_sizes(x, given.shape)
    return jax.tree.unflatten(jax.tree.structure(shapes), _outputs(graph, traced, [x])), shapes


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
    is_constant &= primitive.name != "dim_as_value"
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
