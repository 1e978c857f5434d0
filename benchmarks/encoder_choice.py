"""Prints the table for choosing an encoder: accuracies, time an image, and the export's size.

    python -m benchmarks.encoder_choice FRUIT_DIR CUB_DIR CIFAR_DIR [--encoders NAME ...]

Each data folder holds `train/<class>/` and `test/<class>/`. Of its first 30 classes by name, the
first ten images of each split are used. The cartons are drawn, with a seed that chose nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import aspil_jax
from aspil_jax.inference.encoding import Encoding
from aspil_jax.models.encoders import ENCODERS
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.system import runtime
from benchmarks import cartons

_CLASSES, _EACH, _CARTONS_SEED = 30, 10, 2
_TIMED_IMAGES, _REPEATS = 4, 5
_WHOLE = {"data.fit": "stretch"}

Labelled = tuple[list[Any], list[str]]


def _of_folder(folder: Path) -> Labelled:
    classes = sorted(folder.iterdir())[:_CLASSES]
    files = [file for one in classes for file in sorted(one.iterdir())[:_EACH]]
    return files, [file.parent.name for file in files]


def _of_cartons(for_training: bool) -> Labelled:
    drawn = [one for one in cartons.photos(_CARTONS_SEED, _EACH) if one[2] == for_training]
    return [photo for photo, *_ in drawn], [str(label) for _, label, _ in drawn]


def _milliseconds(names: list[str]) -> np.ndarray:
    """Returns each encoder's CPU time for an image, measured in turns."""

    def seconds(encoding: Encoding) -> float:
        started = time.process_time()
        encoding.computed(np.zeros((_TIMED_IMAGES, *encoding.encoder.image_shape), np.uint8))
        return time.process_time() - started

    encodings = [Encoding(load_encoder(name), "auto") for name in names]
    rounds = [list(map(seconds, encodings)) for _ in range(_REPEATS)]
    return 1000 * np.min(rounds, 0) / _TIMED_IMAGES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--encoders", nargs="+", default=list(ENCODERS))
    flags = parser.parse_args()
    runtime.tune_process()
    sets = {
        one.name: (_of_folder(one / "train"), _of_folder(one / "test")) for one in flags.folders
    }
    sets["cartons"] = _of_cartons(True), _of_cartons(False)
    print("| Encoder", *sets, "ms | int8 export, MB |", sep=" | ")
    for name, milliseconds in zip(flags.encoders, _milliseconds(flags.encoders), strict=True):
        cells = []
        with tempfile.TemporaryDirectory() as folder:
            for number, (train, test) in enumerate(sets.values()):
                model = aspil_jax.learn(
                    f"{folder}/{number}", *train, encoder=name, overrides=_WHOLE
                )
                cells.append(f"{model.evaluate(*test)['accuracy']:.1f}")
            model.export(file := Path(folder, "model.onnx"), int8=True)
            cells += [f"{milliseconds:.0f}", f"{file.stat().st_size / 1e6:.0f} |"]
        print(f"| `{name}`", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
