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
from aspil_jax.inference.fitting import fitted
from aspil_jax.inference.predictor import Predictor, traced
from aspil_jax.models.kernels.convolution import stock_kernels
from aspil_jax.models.network import Network
from aspil_jax.models.variables import variable_declarations
from aspil_jax.storage.snapshots import NetworkSnapshot, TaskSnapshot
from aspil_jax.system.atomic import remove_abandoned_drafts, replacing, require_replaceable
from aspil_jax.system.runtime import full_precision

_PLATFORMS = ("cpu", "cuda")
_FRAMES_IN_A_PROGRAM = "jax_traceback_in_locations_limit"

Outputs = dict[str, jax.Array | np.ndarray]


class Written(NamedTuple):
    snapshot: TaskSnapshot  # as the file holds it
    threshold: float | None  # None if the model cannot reject


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def write(
    predictor: Predictor, file: Path, reject: float | None = None, int8: bool = False
) -> Written:
    """Writes the export to `file`, in the format that its suffix names."""
    if int8 and not is_onnx(file):
        raise InputError(f"Only an ONNX export has int8 weights. Name it {file.stem}.onnx.")
    require_replaceable(file, _is_export, "an export")
    threshold = None
    if reject is not None or predictor.can_reject:
        threshold = predictor.threshold(DEFAULT_REJECTED_SHARE if reject is None else reject)
    snapshot = without_free_channels(predictor.snapshot)
    classify = classifying(snapshot, predictor, threshold)
    try:
        content = (
            as_onnx(snapshot, classify, threshold, int8)
            if is_onnx(file)
            else as_jax(snapshot, classify)
        )
    except (TypeError, jax.errors.InconclusiveDimensionOperation) as error:
        raise InputError(
            f"The backbone {snapshot.config['model']['backbone']} does not take a batch of any "
            f"size ({one_line(error)}). Use x.shape[0] in place of len(x)."
        ) from error
    remove_abandoned_drafts(file)
    with replacing(file) as draft:
        draft.write_bytes(content)
    return Written(snapshot, threshold)


def without_free_channels(snapshot: TaskSnapshot) -> TaskSnapshot:
    """Returns the snapshot with the narrowest network that gives the same logits."""
    if not isinstance(snapshot, NetworkSnapshot):
        return snapshot
    declarations = variable_declarations(Network(snapshot.architecture))
    means = snapshot.class_means
    live = regions.live_channels(snapshot.variables, declarations)
    if means is not None and live:
        means = means[:, live[declarations["params"]["head"]["kernel"].reads]]
    variables = regions.compact(snapshot.variables, declarations, live)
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
    whole = jax.jit(lambda x: classify(fitted(snapshot.reading, x)) | {"class_names": names})
    photos = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, height, width, 3"), np.uint8)
    frames = jax.config.values[_FRAMES_IN_A_PROGRAM]
    jax.config.update(_FRAMES_IN_A_PROGRAM, 0)  # they name this machine's files
    try:
        return bytes(jax.export.export(whole, platforms=_PLATFORMS)(photos).serialize())
    finally:
        jax.config.update(_FRAMES_IN_A_PROGRAM, frames)


def as_onnx(
    snapshot: TaskSnapshot,
    classify: Callable[[jax.Array], Outputs],
    threshold: float | None,
    int8: bool = False,
) -> bytes:
    from aspil_jax.inference.onnx.model import onnx_model  # slow to import

    model = onnx_model(classify, snapshot.reading, snapshot.class_names, threshold, int8)
    return model.SerializeToString()


def _is_export(content: bytes) -> bool:
    from aspil_jax.inference.onnx.model import is_ours

    return is_ours(content) or bool(jax.export.deserialize(bytearray(content)).in_avals)
