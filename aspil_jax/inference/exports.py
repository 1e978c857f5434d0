"""One `jax.export` file that predicts without this package."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from aspil_jax.errors import InputError
from aspil_jax.incremental import regions
from aspil_jax.inference.classifier import class_scores
from aspil_jax.models.channels import Tree
from aspil_jax.models.head import l2_normalise
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import Network
from aspil_jax.models.variables import channel_layout
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.system.atomic import replacing

_PLATFORMS = ("cpu", "cuda")


def without_free_channels(snapshot: TaskSnapshot) -> tuple[Tree, np.ndarray | None]:
    """Returns the variables and class means of the narrowest network with the same logits."""
    layout, means = channel_layout(Network(snapshot.architecture)), snapshot.class_means
    live = regions.live_channels(snapshot.variables, layout)
    if means is not None and live:
        means = means[:, live[layout["params"]["head"]["kernel"].reads]]
    return regions.compact(snapshot.variables, layout, live), means


def exported(
    snapshot: TaskSnapshot, variables: Tree, class_means: np.ndarray | None
) -> jax.export.Exported:
    names = snapshot.results["class_names"]

    def classify(images: jax.Array) -> dict[str, jax.Array | np.ndarray]:
        if encoder := snapshot.encoder:
            images = encoder.shape.features(encoder.variables, images, "float32")
        features, outputs = Network(snapshot.architecture).apply(variables, images, Mode())
        logits = class_scores(l2_normalise(features), jnp.asarray(outputs), len(names), class_means)
        return {
            "logits": logits,
            "probabilities": jax.nn.softmax(logits),
            # The format has no place for text, so the names are a constant output.
            "class_names": np.frombuffer(json.dumps(names).encode(), np.uint8),
        }

    shape = (*jax.export.symbolic_shape("batch"), *snapshot.image_shape)
    images = jax.ShapeDtypeStruct(shape, np.uint8)
    return jax.export.export(jax.jit(classify), platforms=_PLATFORMS)(images)


def write(snapshot: TaskSnapshot, file: Path) -> Tree:
    """Writes the snapshot's export to `file`, and returns the variables that it holds."""
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to write {file.name} in.")
    if file.exists() and not _is_export(file):
        raise InputError(f"{file} exists and is not an export. Name another file.")
    variables, class_means = without_free_channels(snapshot)
    with replacing(file) as draft:
        draft.write_bytes(exported(snapshot, variables, class_means).serialize())
    return variables


def _is_export(file: Path) -> bool:
    try:
        return file.is_file() and bool(
            jax.export.deserialize(bytearray(file.read_bytes())).in_avals
        )
    except Exception:  # flatbuffers raises many kinds on other content
        return False
