"""Settings that suit XLA to this machine without the user setting anything."""

import contextlib
import functools
import glob
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax

from aspil_jax.system.heap import keep_heap, mapped_regions

Result = TypeVar("Result")

_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aspil_jax"


def tune_process() -> None:
    """Readies the process's memory, and turns on JAX's compilation cache where that is safe.

    Only the commands call this. The library leaves its caller's process as it is.
    """
    keep_heap()
    make_room_for_programs()
    # GPU processes share out XLA's autotuning, so one that misses its cache would wait for ever on
    # one that hits. Only the user can tell that they all see one folder.
    may_hang = jax.distributed.is_initialized() and jax.default_backend() != "cpu"
    if jax.config.values["jax_compilation_cache_dir"] is None and not may_hang:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # On a GPU, JAX adds XLA's autotune cache, where a failed or clashing write ends the process.
    if "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES" not in os.environ:
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    warnings.showwarning = functools.partial(_mend_cache_or_show, warnings.showwarning)


def _mend_cache_or_show(show: Callable[..., None], message: Warning | str, *details: Any) -> None:
    """Deletes a program's cache entries if the warning says that one cannot be read.

    A kill or a full disk leaves half of an entry, and JAX never writes over one.
    """
    if damaged := _DAMAGED_ENTRY.match(str(message)):
        folder = Path(jax.config.values["jax_compilation_cache_dir"])
        with contextlib.suppress(OSError):
            if entries := list(folder.glob(f"{glob.escape(damaged[1])}-*-cache")):
                for entry in entries:
                    entry.unlink(missing_ok=True)
                return
    show(message, *details)


def make_room_for_programs(share: float = 2 / 3) -> None:
    """Drops JAX's compiled programs if the process has used `share` of its memory maps.

    On a CPU, each config's programs take thousands of maps, and Linux allows 65,530 by default.
    """
    limit = Path("/proc/sys/vm/max_map_count")
    if limit.exists() and mapped_regions() > share * int(limit.read_bytes()):
        jax.clear_caches()


def full_precision(function: Callable[..., Result]) -> Callable[..., Result]:
    """Returns `function` with its float32 products kept from TF32, which recent GPUs default to."""

    @functools.wraps(function)
    def traced(*arguments: Any) -> Result:
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    return traced


def fastest_precision() -> str:
    """Returns "bfloat16" on an NVIDIA GPU of compute capability 8 or more, else "float32"."""
    device = jax.local_devices()[0]
    is_nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return "bfloat16" if is_nvidia and float(device.compute_capability) >= 8 else "float32"


def fastest_product_precision() -> str:
    """Returns "bfloat16" where large matrix products are faster in it, as on some CPUs."""
    cpu = Path("/proc/cpuinfo")
    if jax.default_backend() == "cpu" and cpu.exists() and "avx512_bf16" in cpu.read_text():
        return "bfloat16"
    return fastest_precision()


def fastest_steps_per_dispatch() -> int:
    """Returns 16, or 1 on a CPU, where a dispatch costs next to nothing and `lax.scan` is slow."""
    return 1 if jax.default_backend() == "cpu" else 16
