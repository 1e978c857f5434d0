"""What a trained model costs: the operations for one image, and the bytes that it keeps."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax.extend import core

from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.encoder import Encoder
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.network import Architecture, Network, infer
from aspil_jax.models.variables import variable_declarations


def encoder_flops(encoder: Encoder) -> int:
    encode = functools.partial(encoder.shape.features, precision="float32")
    return _flops(encode, encoder.variables, encoder.image_shape)


def bytes_of(tree: Tree) -> int:
    return sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(tree))


@functools.cache
def network_flops(architecture: Architecture) -> int:
    """Returns twice the multiply-adds in one image's convolutions and matrix products."""
    declarations = variable_declarations(Network(architecture))
    shapes = jax.tree.map(
        lambda declared: jax.ShapeDtypeStruct(declared.shape, np.float32), declarations
    )
    image_shape = (*architecture.image_size, architecture.input_channels)
    return _flops(functools.partial(infer, architecture), shapes, image_shape)


def _flops(function: Any, variables: Tree, image_shape: tuple[int, ...]) -> int:
    with stock_kernels():
        traced = jax.make_jaxpr(function)(variables, np.zeros((1, *image_shape), np.uint8))
    return 2 * _multiply_adds(traced.jaxpr)


def _multiply_adds(program: Any) -> int:
    total = 0
    for equation in program.eqns:
        params, name = equation.params, equation.primitive.name
        if name in ("dot_general", "conv_general_dilated"):
            output, _, right = (v.aval.shape for v in (*equation.outvars, *equation.invars))
            numbers = params["dimension_numbers"]
            summed = numbers[0][1] if name == "dot_general" else numbers.rhs_spec[1:]
            total += math.prod(output) * math.prod(right[axis] for axis in summed)
        total += params.get("length", 1) * sum(map(_multiply_adds, core.jaxprs_in_params(params)))
    return total
