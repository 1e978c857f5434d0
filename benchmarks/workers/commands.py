"""Times the commands that a user waits for, each in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

import aspil_jax
from benchmarks.workers.prepare import config_of
from benchmarks.workers.request import Request, Rows


def times(request: Request) -> Rows:
    model, image = Path(request.workdir, "model"), Path(request.workdir, "image.png")
    if request.cold:
        config = config_of(request)
        config.data.task_sizes, config.train.epoch_scale = config.data.task_sizes[:1], 1e-9
        aspil_jax.train(config, model)
        Image.new("RGB", (640, 480)).save(image)
    aspil, rows = ["-m", "aspil_jax.main"], {}
    for name, arguments in {
        "import jax": ["-c", "import jax"],
        "aspil --help": [*aspil, "--help"],
        "aspil predict, one image": [*aspil, "predict", f"--workdir={model}", str(image)],
    }.items():
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True)
        seconds = time.perf_counter() - started
        rows[name] = {"cold_seconds": seconds} if request.cold else {"ms": 1000 * seconds}
    return rows
