"""The program behind `aspil` and `python -m aspil_jax.main`.

It imports little, so that it can catch Ctrl-C from the start.
"""

import os
import sys
from collections.abc import Sequence

from aspil_jax.cli import COMMANDS
from aspil_jax.system import interrupts


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status. docs/usage.md lists the statuses."""
    words = list(sys.argv[1:] if argv is None else argv)
    name = words.pop(0) if words and words[0] in COMMANDS else "train"
    owns_process = argv is None  # otherwise it is a caller's
    if owns_process:
        # Else JAX takes 75% of a GPU, and leaves no room for a second command.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        interrupts.exit_on_ctrl_c(COMMANDS[name].when_interrupted)
        interrupts.sigterm.may_wait = COMMANDS[name].saves_on_sigterm
    from aspil_jax.cli.statuses import status_of

    return status_of(name, words, owns_process)


if __name__ == "__main__":
    sys.exit(main())
