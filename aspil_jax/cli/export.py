"""Writes the model, without its free channels, as one file that needs only jax to run."""

from collections.abc import Sequence
from pathlib import Path

from aspil_jax.cli.arguments import Parser
from aspil_jax.inference import exports
from aspil_jax.models.variables import parameters_without_head
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system.terminal import plural, printable


def run(argv: Sequence[str]) -> None:
    parser = Parser("aspil export", __doc__)
    parser.add_workdir()
    parser.add_task()
    parser.add_argument("--out", metavar="FILE", help="the file to write")
    flags = parser.parse_without_overrides(argv)
    if not flags.out:
        parser.error("Give the file to write, as in --out=model.jax")
    snapshot, file = Workdir(flags.workdir).snapshot(flags.task), Path(flags.out).expanduser()
    written = exports.write(snapshot, file)
    frozen = snapshot.encoder.parameters if snapshot.encoder else 0
    whole, narrow = (
        frozen + parameters_without_head(v["params"]) for v in (snapshot.variables, written)
    )
    print(
        f"Wrote {printable(file)}: {file.stat().st_size / 1e6:.1f} MB, {narrow:,} of {whole:,} "
        f"parameters, {plural(sum(snapshot.task_sizes), 'class', 'classes')}. It takes uint8 RGB "
        f"of shape (batch, {', '.join(map(str, snapshot.image_shape))})."
    )
