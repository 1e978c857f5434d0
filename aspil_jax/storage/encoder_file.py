"""A workdir's one copy of its encoder, which all of its snapshots share."""

import dataclasses
import json
from pathlib import Path

from flax import traverse_util

from aspil_jax.errors import InputError, one_line
from aspil_jax.models.encoders.encoder import Encoder, EncoderShape
from aspil_jax.system.atomic import replacing


def write(file: Path, encoder: Encoder) -> None:
    import safetensors.numpy  # only an encoder needs it

    arrays = traverse_util.flatten_dict(encoder.variables, sep=".")
    shape = json.dumps(dataclasses.asdict(encoder.shape))
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {"shape": shape}))


def read(file: Path, digest: str) -> Encoder:
    """Returns the encoder in `file`. Raises unless it is the one with `digest`."""
    import safetensors

    try:
        with safetensors.safe_open(file, "numpy") as stored:
            shape = EncoderShape(**json.loads(stored.metadata()["shape"]))
            arrays = {name: stored.get_tensor(name) for name in stored.offset_keys()}
        encoder = Encoder(shape, traverse_util.unflatten_dict(arrays, sep="."))
        if encoder.digest != digest:
            raise ValueError("its content has changed since it was saved")
    except Exception as error:  # safetensors has an error class of its own
        raise InputError(
            f"Cannot read the model's encoder {file} ({one_line(error)}). Restore it from a copy, "
            "or from any workdir that was started with the same encoder."
        ) from error
    return encoder
