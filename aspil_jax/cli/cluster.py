"""Joins this process to a run on several machines."""

import argparse
import re
import sys

import jax

from aspil_jax.system import heap


def join(flags: argparse.Namespace) -> None:
    """Returns once all processes have joined; at once if no flag asks for several."""
    given = [value is not None for value in (flags.coordinator, flags.processes, flags.process_id)]
    if not any(given):
        return
    if not all(given):
        flags.refuse("Give --coordinator, --processes and --process_id together")
    address = re.fullmatch(r".+:([0-9]{1,5})", flags.coordinator)
    if not address or not 0 < int(address[1]) < 2**16:
        flags.refuse(f"--coordinator must be HOST:PORT, not {flags.coordinator!r}")
    if not 0 <= flags.process_id < flags.processes:
        flags.refuse("--process_id must be 0 or more, and less than --processes")
    heap.keep_heap()  # before JAX starts its threads
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    print(f"Waiting for {flags.processes} processes at {flags.coordinator} ...", file=sys.stderr)
    jax.distributed.initialize(
        flags.coordinator, flags.processes, flags.process_id, cluster_detection_method="deactivate"
    )
