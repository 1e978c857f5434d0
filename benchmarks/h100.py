"""Compiles each stage of cifar100.py, and an encoder, for H100s that need not be there.

It needs the extra `cuda`, and prints a table of what each device would run.

It needs no GPU, and about a CPU-minute a program. Nothing is autotuned or timed, and the memory
leaves out cuDNN's workspace.
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies

import aspil_jax
from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.data.images import Dataset, LabelledImages
from aspil_jax.data.tasks import divide
from aspil_jax.inference.encoding import IMAGES_AT_A_TIME
from aspil_jax.learners.plan import make_plan
from aspil_jax.models.channels import Tree
from aspil_jax.models.encoders.loading import load_encoder
from aspil_jax.system.runtime import full_precision
from aspil_jax.training import parallel
from aspil_jax.training.batches import Batches
from aspil_jax.training.step import train_steps
from benchmarks.gpu_program import launches
from benchmarks.second_task import each_kind_of_step

_TARGET = Path(__file__).with_suffix(".txtpb")
_AS_ON_A_GPU = {"train.precision": "bfloat16", "train.steps_per_dispatch": "16"}
_ENCODER = "dinov2-small"
_COLUMNS = ("kernels", "library calls", "collectives")


class Program(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: tuple[Tree, ...]  # one device's
    trains: bool  # it scans over steps, and overwrites its first argument


def stage_programs(devices: int) -> Iterator[Program]:
    config = resolve(with_overrides(aspil_jax.load_config("cifar100.py"), _AS_ON_A_GPU))
    classes = sum(config.data.task_sizes)
    blank = LabelledImages(np.zeros((classes, 32, 32, 3), np.uint8), np.arange(classes))
    names = tuple(map(str, range(classes)))
    plan = make_plan(config, divide(Dataset(blank, blank, names), config.data))
    shape = plan.setup.steps_per_dispatch, plan.setup.batch_size // devices
    batches = Batches(jnp.zeros((*shape, 32, 32, 3), np.uint8), jnp.zeros((*shape, 2), np.int32))
    for name, run, state in each_kind_of_step(plan):
        steps = functools.partial(train_steps, plan.setup, run.stage)
        yield Program(name, steps, (state, batches, run.inputs, np.int32(0)), trains=True)


def encoder_programs(devices: int) -> Iterator[Program]:
    encoder = load_encoder(_ENCODER)
    images = np.zeros((IMAGES_AT_A_TIME // devices, *encoder.image_shape), np.uint8)
    features = functools.partial(encoder.shape.features, precision="bfloat16")
    yield Program(_ENCODER, features, (encoder.variables, images), trains=False)


def compiled(program: Program, devices: int) -> jax.stages.Compiled:
    """Maps the program over `devices` H100s as pmap would, and compiles it."""
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=_TARGET.read_text(), topology=f"1x1x{devices}"
    )
    mesh, rows = jax.sharding.Mesh(topology.devices, (parallel.AXIS,)), jax.P(parallel.AXIS)

    def on_one_device(*own: Tree) -> Tree:
        outputs = full_precision(program.function)(*jax.tree.map(lambda leaf: leaf[0], own))
        return jax.tree.map(lambda leaf: leaf[None], outputs)

    def stacked(leaf: np.ndarray) -> jax.ShapeDtypeStruct:
        sharding = jax.NamedSharding(mesh, rows)
        return jax.ShapeDtypeStruct((devices, *leaf.shape), leaf.dtype, sharding=sharding)

    mapped = jax.shard_map(on_one_device, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    with mock.patch.multiple(jax, default_backend=lambda: "gpu", device_count=lambda: devices):
        jitted = jax.jit(mapped, donate_argnums=(0,) if program.trains else ())
        return jitted.lower(*jax.tree.map(stacked, program.arguments)).compile()


def row_of(program: Program, devices: int) -> list[Any]:
    executable = compiled(program, devices)
    counts = launches(executable.as_text() or "", per_loop=program.trains)
    memory: Any = executable.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    gigabytes = (held + memory.temp_size_in_bytes) / 1e9
    return [program.name, devices, *(counts[column] for column in _COLUMNS), f"{gigabytes:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.h100", description=__doc__)
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 4], metavar="N")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the programs to compile")
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # the CUDA plugin then needs no driver

    def show(cells: list[Any]) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    titles = ["Program", "Devices", *map(str.capitalize, _COLUMNS), "GB a device"]
    show(titles)
    show(["---"] * len(titles))
    for devices in flags.devices:
        for programs in (stage_programs, encoder_programs):
            for program in programs(devices):
                if not flags.only or program.name in flags.only:
                    show(row_of(program, devices))


if __name__ == "__main__":
    main()
