"""Imports the reader of TFDS sets on first use. Other runs work without TFDS installed."""

import importlib
import importlib.util
from types import ModuleType

from aspil_jax.errors import InputError


def tfds_records() -> ModuleType:
    if importlib.util.find_spec("tensorflow_datasets") is None:
        raise InputError("This needs tensorflow-datasets, which is not installed.")
    return importlib.import_module("aspil_jax.data.sources.tfds_records")
