"""Runs a written export as a user's program would, to see how often it answers as its model."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from aspil_jax.data.decoding import Decoder, with_progress
from aspil_jax.data.given_images import Source, as_sources
from aspil_jax.data.labelled import labelled
from aspil_jax.errors import InputError
from aspil_jax.inference.exports import is_onnx
from aspil_jax.inference.predictor import Predictor


def images_to_check(data: Path, export: Path) -> list[Source]:
    """Returns every image under a folder or in a list. Raises if the check could not run."""
    if is_onnx(export) and not importlib.util.find_spec("onnxruntime"):
        raise InputError("--data runs the export, which needs: pip install onnxruntime")
    if data.is_dir():
        sources = as_sources(data)
    else:
        splits = labelled(data, None, (), "auto")
        sources = [source for source, _ in (*splits.train, *(splits.held_out or ()))]
    if not sources:
        raise InputError(f"Found no image in {data}.")
    return sources


def agreements(
    predictor: Predictor, export: Path, sources: Sequence[Source], skip_unreadable: bool
) -> list[bool]:
    """Returns whether the export and the model name the same class, for each readable image."""
    decoder, run, same = Decoder(predictor.snapshot.reading), _runner(export), []
    for batch in decoder.batches((source, None) for source in with_progress(sources)):
        for pixels, logits in zip(
            batch.pixels, predictor.of_pixels(batch.pixels).logits, strict=True
        ):
            same.append(bool(run(pixels[None]).argmax() == logits.argmax()))
    decoder.report(skip_unreadable)
    return same


def _runner(export: Path) -> Callable[[np.ndarray], np.ndarray]:
    if not is_onnx(export):
        call = jax.jit(jax.export.deserialize(bytearray(export.read_bytes())).call)
        return lambda images: call(images)["logits"]
    import onnxruntime

    session = onnxruntime.InferenceSession(export, providers=["CPUExecutionProvider"])
    return lambda images: session.run(["logits"], {"images": images})[0]
