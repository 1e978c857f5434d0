"""Runs commands in forks of one process, and signals each fork at a spread of its file operations.

It prints a line of JSON for each fork: its workdir, the signal, its status and its error output.
"""

import importlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from aspil_jax.cli import COMMANDS
from aspil_jax.main import main

SIGNALS = (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
MOMENTS = (0.0, 0.1, 0.4, 0.6, 0.8, 1.0)  # as shares of a whole run's operations
OPERATIONS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")


def run(source, words, workdir, moment=None, number=None):
    """Returns the status, the error output, and how many operations the command reached."""
    shutil.copytree(source, workdir)
    log, count = Path(f"{workdir}.log"), Path(f"{workdir}.count")
    if not (child := os.fork()):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        seen = []

        def watch(event, arguments):
            if event in OPERATIONS and f"{workdir}/" in str(arguments[0]):
                seen.append(event)
                if len(seen) == moment:
                    os.kill(os.getpid(), number)

        sys.addaudithook(watch)
        sys.argv[1:] = [words[0], f"--workdir={workdir}", *words[1:]]
        status = main()
        count.write_text(str(len(seen)))
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status, log.read_text(), count.exists() and int(count.read_text())


if __name__ == "__main__":
    source, folder, commands = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    for module in ("statuses", *(COMMANDS[words[0]].module for words in commands)):
        importlib.import_module(f"aspil_jax.cli.{module}")
    for library in ("aspil_jax.methods", "scipy.optimize", "matplotlib.backends.backend_agg"):
        importlib.import_module(library)
    for shift, words in enumerate(commands):
        operations = run(source, words, f"{folder}/{words[0]}")[2]
        for place, share in enumerate(MOMENTS):
            workdir, number = f"{folder}/{words[0]}{place}", SIGNALS[(place + shift) % 3]
            status, errors, _ = run(
                source, words, workdir, max(1, round(share * operations)), number
            )
            print(json.dumps([words[0], workdir, number, status, errors]), flush=True)
