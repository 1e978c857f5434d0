"""A workdir's one solved ridge, which spares solving its head at every load."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np

from aspil_jax.heads.head import Basis, HeadSettings
from aspil_jax.heads.ridge import Fit
from aspil_jax.system.atomic import replacing


def write(file: Path, basis: Basis) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft, draft.open("wb") as stream:
        np.savez(stream, settings=json.dumps(basis.settings), **vars(basis.fit))


def read(file: Path) -> Basis | None:
    """Returns None if the file is missing or fails its checksums. The head is then solved anew."""
    try:
        with np.load(file) as arrays:
            fit = Fit(*(arrays[field.name] for field in dataclasses.fields(Fit)))
            return Basis(HeadSettings(*json.loads(arrays["settings"].item())), fit)
    except (OSError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
        return None
