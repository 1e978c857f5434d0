"""The program behind `aspil` and `python -m aspil_jax.main`."""

import errno
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from aspil_jax.cli import COMMANDS
from aspil_jax.errors import InputError, TimeLimitError, TrainingDivergedError
from aspil_jax.system.terminal import note


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status. docs/usage.md lists the statuses."""
    words = list(sys.argv[1:] if argv is None else argv)
    module, _, function = COMMANDS[words.pop(0) if words and words[0] in COMMANDS else "train"]
    command = getattr(importlib.import_module(f"aspil_jax.cli.{module}"), function)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # orbax warns of what users cannot fix
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            command(words)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `aspil predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        return _stop(2, f"error: {error}")
    except TimeLimitError as error:
        return _stop(3, str(error))
    except TrainingDivergedError as error:
        return _stop(1, f"error: {error}")
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = ". Saved models are kept: make room and repeat the command." if is_full else ""
        return _stop(1, f"error: {error}{advice}")
    except KeyboardInterrupt:
        return _stop(130, "Interrupted. The same command resumes from the last snapshot.")
    return 0


def _stop(status: int, message: str) -> int:
    note(message)
    return status


if __name__ == "__main__":
    sys.exit(main())
