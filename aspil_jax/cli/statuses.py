"""Runs a command, and turns the way in which it ends into a message and an exit status."""

import contextlib
import errno
import gc
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence

from aspil_jax.cli import COMMANDS, flags
from aspil_jax.errors import InputError, TimeLimitError, TrainingDivergedError
from aspil_jax.system import interrupts
from aspil_jax.system.terminal import note


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Hides what exists at the block's end from the garbage collector.

    Walking the libraries' objects, as they load and again at exit, is a fifth of a short command.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(name: str, words: Sequence[str], owns_process: bool) -> None:
    command, given = COMMANDS[name], flags.parsed(name, words)
    # These are slow to import, so they wait until the flags have passed.
    with _never_collected() if owns_process else contextlib.nullcontext():
        from PIL import Image

        from aspil_jax.config.files import run_plugin
        from aspil_jax.data import pixels

        run = getattr(importlib.import_module(f"aspil_jax.cli.{command.module}"), command.function)
    for library in ("absl", "imagecodecs", "tifffile"):  # they warn of what users cannot fix
        logging.getLogger(library).setLevel(logging.CRITICAL)
    Image.MAX_IMAGE_PIXELS = pixels.MAX_PIXELS  # Pillow's own limit refuses a large scan
    for file in given.plugin:
        run_plugin(file)
    run(given)


def status_of(name: str, words: Sequence[str], owns_process: bool) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            warnings.filterwarnings("ignore", module=r"PIL\.")  # they name no file
            _run(name, words, owns_process)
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
        return _stop(interrupts.STATUS, COMMANDS[name].when_interrupted)
    return 0


def _stop(status: int, message: str) -> int:
    note(message)
    return status
