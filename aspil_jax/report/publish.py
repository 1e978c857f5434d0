"""Writes a workdir's config, results and accuracy curve from a task's snapshot."""

import contextlib
import json

from aspil_jax.report.curve import draw_curve
from aspil_jax.storage.snapshots import TaskSnapshot
from aspil_jax.storage.workdir import CONFIG_FILE, CURVE_FILE, RESULTS_FILE, Workdir
from aspil_jax.system.atomic import replacing


def publish(folder: Workdir, snapshot: TaskSnapshot) -> None:
    folder.write_json(CONFIG_FILE, snapshot.config)
    with replacing(folder.path / CURVE_FILE) as draft:
        draw_curve(snapshot.results, draft)
    folder.write_json(RESULTS_FILE, snapshot.results)  # last, so it shows that all are written


def publish_if_behind(folder: Workdir, snapshot: TaskSnapshot) -> None:
    """Writes the files again if they do not match `snapshot`, as after a kill or a full disk."""
    with contextlib.suppress(OSError, ValueError):
        is_whole = all((folder.path / name).exists() for name in (CONFIG_FILE, CURVE_FILE))
        if is_whole and json.loads((folder.path / RESULTS_FILE).read_bytes()) == snapshot.results:
            return
    publish(folder, snapshot)
