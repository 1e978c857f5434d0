"""One file that predicts without this package: ONNX, or a serialised `jax.export` function."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from aspil_jax.errors import InputError, one_line
from aspil_jax.incremental import regions
from aspil_jax.inference import DEFAULT_REJECTED_SHARE
from aspil_jax.inference.predictor import Predictor, traced
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.network import Network
from aspil_jax.models.variables import channel_layout
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot
from aspil_jax.system.atomic import replacing, require_replaceable
from aspil_jax.system.runtime import full_precision

_PLATFORMS = ("cpu", "cuda")
_OUTPUTS = ("logits", "probabilities", "familiarity", "unknown")

Outputs = dict[str, jax.Array | np.ndarray]


class Written(NamedTuple):
    snapshot: TaskSnapshot  # as the file holds it
    threshold: float | None  # None if the model cannot reject


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def write(predictor: Predictor, file: Path, reject: float | None = None) -> Written:
    """Writes the export to `file`, in the format that its suffix names."""
    require_replaceable(file, _is_export, "an export")
    threshold = None
    if reject is not None or predictor.can_reject:
        threshold = predictor.threshold(DEFAULT_REJECTED_SHARE if reject is None else reject)
    snapshot = without_free_channels(predictor.snapshot)
    classify = classifying(snapshot, predictor, threshold)
    try:
        content = (
            as_onnx(snapshot, classify, threshold) if is_onnx(file) else as_jax(snapshot, classify)
        )
    except (TypeError, jax.errors.InconclusiveDimensionOperation) as error:
        raise InputError(
            f"The backbone {snapshot.config['model']['backbone']} does not take a batch of any "
            f"size ({one_line(error)}). Use x.shape[0] in place of len(x)."
        ) from error
    with replacing(file) as draft:
        draft.write_bytes(content)
    return Written(snapshot, threshold)


def without_free_channels(snapshot: TaskSnapshot) -> TaskSnapshot:
    """Returns the snapshot with the narrowest network that gives the same logits."""
    if not isinstance(snapshot, NetworkSnapshot):
        return snapshot
    layout, means = channel_layout(Network(snapshot.architecture)), snapshot.class_means
    live = regions.live_channels(snapshot.variables, layout)
    if means is not None and live:
        means = means[:, live[layout["params"]["head"]["kernel"].reads]]
    variables = regions.compact(snapshot.variables, layout, live)
    return dataclasses.replace(snapshot, variables=variables, class_means=means)


def classifying(
    snapshot: TaskSnapshot, predictor: Predictor, threshold: float | None
) -> Callable[[jax.Array], Outputs]:
    """Returns the whole model as one function of uint8 [batch, height, width, 3] images."""

    @stock_kernels()
    @full_precision
    def classify(images: jax.Array) -> Outputs:
        if encoder := snapshot.encoder:
            images = encoder.shape.features(encoder.variables, images, "float32")
        features, logits = traced(snapshot, images)
        outputs: Outputs = {"logits": logits, "probabilities": jax.nn.softmax(logits)}
        if threshold is not None:
            outputs["familiarity"] = predictor.familiarity(features, logits)
            outputs["unknown"] = predictor.are_unknown(features, logits, threshold)
        return outputs

    return classify


def as_jax(snapshot: TaskSnapshot, classify: Callable[[jax.Array], Outputs]) -> bytes:
    # The format has no place for text, so the names are a constant output.
    names = np.frombuffer(json.dumps(snapshot.class_names).encode(), np.uint8)
    with_names = jax.jit(lambda images: classify(images) | {"class_names": names})
    return bytes(jax.export.export(with_names, platforms=_PLATFORMS)(_input(snapshot)).serialize())


def as_onnx(
    snapshot: TaskSnapshot, classify: Callable[[jax.Array], Outputs], threshold: float | None
) -> bytes:
    from aspil_jax.inference.onnx.translation import translated  # slow to import

    metadata = {"class_names": json.dumps(snapshot.class_names), "fit": snapshot.reading.fit}
    if threshold is not None:
        metadata["reject_threshold"] = repr(threshold)
    return translated(classify, _input(snapshot), _OUTPUTS, metadata).SerializeToString()


def _input(snapshot: TaskSnapshot) -> jax.ShapeDtypeStruct:
    shape = (*jax.export.symbolic_shape("batch"), *snapshot.image_shape)
    return jax.ShapeDtypeStruct(shape, np.uint8)


def _is_export(content: bytes) -> bool:
    from aspil_jax.inference.onnx.translation import is_ours

    return is_ours(content) or bool(jax.export.deserialize(bytearray(content)).in_avals)
