"""Draws what an `abd` run dreams, with a row for each old class.

python -m benchmarks.dreams WORKDIR SHEET.png
"""

import sys

import jax
import numpy as np
from PIL import Image

from aspil_jax.data.tasks import load_curriculum
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.methods.dreaming import Generator
from aspil_jax.models.layers import Mode
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.training.companion import Batch

_DREAMS = 512
_ROWS, _COLUMNS = 10, 16


def dreams_of(snapshot: NetworkSnapshot, real: np.ndarray) -> np.ndarray:
    """Returns one uint8 dream for each of the `real` images, which give the colours' range."""
    generator = Generator(snapshot.config["abd"]["generator_width"], keeps_batch=False)

    @jax.jit
    def dream(keys: jax.Array) -> jax.Array:
        batch = Batch(jax.numpy.asarray(real), keys, keys[0], keys[0], snapshot.architecture)
        return generator.apply(snapshot.notes, batch, Mode())[0]

    keys = jax.random.split(jax.random.PRNGKey(0), len(real))
    return np.asarray(dream(keys)).round().clip(0, 255).astype(np.uint8)


def main(workdir: str, sheet: str) -> None:
    folder = Workdir(workdir)
    last = folder.snapshot()
    old, curriculum = folder.snapshot(last.task - 1), load_curriculum(folder.stored_config().data)
    assert isinstance(old, NetworkSnapshot)
    assert isinstance(last, NetworkSnapshot)
    real = np.random.default_rng(0).permutation(curriculum.new_images(last.task).images)
    dreams, classes = dreams_of(last, real[:_DREAMS]), len(old.class_names)
    labels = embedder_of(old.architecture, old.variables)(dreams).logits[:, :classes].argmax(1)
    cells = np.zeros((min(classes, _ROWS), _COLUMNS, *dreams.shape[1:]), np.uint8)
    for label, row in enumerate(cells):
        own = dreams[labels == label][:_COLUMNS]
        row[: len(own)] = own
        print(f"{old.class_names[label]}: {np.sum(labels == label)} of {len(dreams)} dreams")
    Image.fromarray(np.vstack([np.hstack(list(row)) for row in cells])).save(sheet)


if __name__ == "__main__":
    main(*sys.argv[1:])
