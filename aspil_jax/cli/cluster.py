"""The flags with which a process joins a run on several machines."""

import argparse
import re
import sys

import jax

from aspil_jax.cli.arguments import Parser
from aspil_jax.system import runtime


def add_flags(parser: Parser) -> None:
    group = parser.add_argument_group("several machines: start one process on each")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", metavar="N", type=int, help="how many there are")
    group.add_argument("--process_id", metavar="I", type=int, help="this one, from 0 to N - 1")


def join(parser: Parser, flags: argparse.Namespace) -> None:
    """Returns once all processes have joined; at once if no flag asks for several."""
    given = [value is not None for value in (flags.coordinator, flags.processes, flags.process_id)]
    if not any(given):
        return
    if not all(given):
        parser.error("Give --coordinator, --processes and --process_id together")
    address = re.fullmatch(r".+:([0-9]{1,5})", flags.coordinator)
    if not address or not 0 < int(address[1]) < 2**16:
        parser.error(f"--coordinator must be HOST:PORT, not {flags.coordinator!r}")
    if not 0 <= flags.process_id < flags.processes:
        parser.error("--process_id must be 0 or more, and less than --processes")
    runtime.keep_heap()  # before JAX starts its threads
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    print(f"Waiting for {flags.processes} processes at {flags.coordinator} ...", file=sys.stderr)
    jax.distributed.initialize(
        flags.coordinator, flags.processes, flags.process_id, cluster_detection_method="deactivate"
    )
