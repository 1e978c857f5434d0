"""The command `aspil export`."""

from argparse import Namespace
from pathlib import Path

import jax

from aspil_jax.inference import agreement, exports
from aspil_jax.inference.predictor import Predictor
from aspil_jax.models.variables import parameters_without_head
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime
from aspil_jax.system.terminal import plural, printable


def run(flags: Namespace) -> None:
    runtime.tune_process()
    snapshot, file = Workdir(flags.workdir).snapshot(flags.task), Path(flags.out).expanduser()
    images = flags.data and agreement.images_to_check(Path(flags.data).expanduser(), file)
    written = exports.write(predictor := Predictor(snapshot), file, flags.reject, flags.int8)
    frozen = snapshot.encoder.parameters if snapshot.encoder else 0
    whole = narrow = snapshot.results["parameters"][-1]
    if isinstance(written.snapshot, NetworkSnapshot):
        narrow = frozen + parameters_without_head(written.snapshot.variables["params"])
    print(
        f"Wrote {printable(file)}: {file.stat().st_size / 1e6:.1f} MB, {narrow:,} of {whole:,} "
        f"parameters, {plural(len(snapshot.class_names), 'class', 'classes')}."
    )
    if written.threshold is None:
        print("It cannot flag unknown images, because the model keeps none to set a threshold.")
    if not exports.is_onnx(file):
        print(f"It needs jax {jax.__version__} or later; an older jax may not read it.")
    if images:
        same = agreement.agreements(predictor, file, images, flags.skip_unreadable)
        share = f" ({sum(same) / len(same):.1%})" if same else ""
        print(
            f"It answers as the model does on {sum(same):,} of {plural(len(same), 'image')}{share}."
        )
