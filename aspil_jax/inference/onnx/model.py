"""Puts an ONNX file together: its inputs, the translated classifier, and its class names."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from aspil_jax.data.pixels import Reading
from aspil_jax.inference.fitting import fitted
from aspil_jax.inference.onnx.graph import Graph
from aspil_jax.inference.onnx.translation import translated
from aspil_jax.version import VERSION

_PRODUCER = "aspil_jax"
_OPSET, _IR_VERSION = 18, 8  # onnxruntime reads them from 1.14 on
_IMAGES, _PHOTOS, _NAMES = "images", "photos", "class_names"
_OUTPUTS = ("logits", "probabilities", "familiarity", "unknown")


def onnx_model(
    classify: Callable[[jax.Array], Mapping[str, Any]],
    reading: Reading,
    class_names: Sequence[str],
    threshold: float | None = None,
    int8: bool = False,
) -> onnx.ModelProto:
    """Returns `classify` as a model. Its batch is the `images`, and then any fitted `photos`.

    They are two inputs because programs read the model's size from the shape of the first.
    """
    graph = Graph(int8)
    images, photos = (
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(sizes), np.uint8)
        for sizes in ("batch, {}, {}, 3".format(*reading.shape), "count, height, width, 3")
    )
    fit = functools.partial(fitted, reading)
    from_photos, _ = translated(graph, fit, _photos_or_none(graph), photos)
    batch = graph.add("Concat", _IMAGES, from_photos, axis=0)
    values, shapes = translated(graph, classify, batch, images)
    outputs = []
    for name in sorted(values, key=_OUTPUTS.index):
        graph.add("Identity", values[name], name=name)
        outputs.append((name, _type(shapes[name].dtype, ["answers", *shapes[name].shape[1:]])))
    # onnxruntime-web cannot read the metadata.
    graph.add("Identity", np.array(class_names, object), name=_NAMES)
    outputs.append((_NAMES, _type(object, [len(class_names)])))
    inputs = [
        (_IMAGES, _type(np.uint8, images.shape)),
        (_PHOTOS, helper.make_optional_type_proto(_type(np.uint8, photos.shape))),
    ]
    described = ([helper.make_value_info(*one) for one in ends] for ends in (inputs, outputs))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "classifier", *described, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=_PRODUCER,
        producer_version=VERSION,
    )
    metadata = {_NAMES: json.dumps(class_names), "fit": reading.fit}
    metadata["bit_depth"] = str(reading.bit_depth or 16)
    if threshold is not None:
        metadata["reject_threshold"] = repr(threshold)
    helper.set_model_props(model, metadata)
    return model


def is_ours(content: bytes) -> bool:
    with contextlib.suppress(DecodeError):
        return onnx.load_from_string(content).producer_name == _PRODUCER
    return False


def _type(dtype: Any, shape: Sequence[Any]) -> onnx.TypeProto:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)


def _photos_or_none(graph: Graph) -> str:
    """Returns the optional input, or an empty batch if it was left out."""

    def branch(name: str, operator: str, *inputs: str, **attributes: Any) -> onnx.GraphProto:
        output = helper.make_value_info(name, _type(np.uint8, ["count", "height", "width", 3]))
        node = helper.make_node(operator, inputs, [name], **attributes)
        return helper.make_graph([node], name, [], [output])

    empty = onnx.numpy_helper.from_array(np.zeros((0, 1, 1, 3), np.uint8))
    return graph.add(
        "If",
        graph.add("OptionalHasElement", _PHOTOS),
        then_branch=branch("given", "OptionalGetElement", _PHOTOS),
        else_branch=branch("left_out", "Constant", value=empty),
    )
