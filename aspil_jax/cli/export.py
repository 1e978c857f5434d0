"""The command `aspil export`."""

from argparse import Namespace
from pathlib import Path

import jax

from aspil_jax.inference import exports
from aspil_jax.inference.predictor import Predictor
from aspil_jax.models.variables import parameters_without_head
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import plural, printable


def run(flags: Namespace) -> None:
    runtime.tune_process()
    snapshot, file = Workdir(flags.workdir).snapshot(flags.task), Path(flags.out).expanduser()
    written = exports.write(Predictor(snapshot), file, flags.reject)
    frozen = snapshot.encoder.parameters if snapshot.encoder else 0
    whole = narrow = snapshot.results["parameters"][-1]
    if isinstance(written.snapshot, NetworkSnapshot):
        narrow = frozen + parameters_without_head(written.snapshot.variables["params"])
    print(
        f"Wrote {printable(file)}: {file.stat().st_size / 1e6:.1f} MB, {narrow:,} of {whole:,} "
        f"parameters, {plural(len(snapshot.class_names), 'class', 'classes')}. It takes uint8 RGB "
        f"of shape (batch, {', '.join(map(str, snapshot.image_shape))})."
    )
    if snapshot.reading.fit != "crop":
        print(
            f"The model was taught with data.fit={snapshot.reading.fit}, so resize its input alike."
        )
    if written.threshold is None:
        print("It cannot flag unknown images, because the model keeps none to set a threshold.")
    if not exports.is_onnx(file):
        print(f"It needs jax {jax.__version__} or later; an older jax may not read it.")
