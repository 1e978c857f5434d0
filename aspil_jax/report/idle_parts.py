"""Names the parts of ASPIL that a run's results show to be idle."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Sign(NamedTuple):
    """A recorded percentage that shows whether a part acts."""

    title: str
    least: float  # under this, the part counts as idle
    message: str
    fields: str  # those to check first


SIGNS = {
    "live_share": Sign(
        "Old channels alive",
        75,
        "The network is dying: {} of its old channels are alive",
        "aspil.momentum and aspil.rate",
    ),
    "revived_kept": Sign(
        "Revived channels kept",
        10,
        "Isolation is idle: it keeps {} of the revived channels",
        "aspil.old_ratio, aspil.ranking and aspil.isolation_share",
    ),
    "closed_share": Sign(
        "SLM's masks closed",
        5,
        "SLM is idle: the most closed level closes {} of its mask",
        "train.epochs and aspil.rate",
    ),
    "fusion_share": Sign(
        "GBF's share of the fused map",
        5,
        "GBF is idle: the other levels make {} of the fused map",
        "train.weight_decay and aspil.rate",
    ),
}


def idle_parts(results: Mapping[str, Any]) -> dict[str, str]:
    """Returns a message for each key of `SIGNS` that is too low after the latest task."""
    messages = {}
    for key, sign in SIGNS.items():
        latest = results[key][-1]
        if latest not in (None, []) and (value := np.max(latest)) < sign.least:
            finding = sign.message.format(f"{math.floor(10 * value) / 10}%")
            messages[key] = (
                f"{finding} after task {len(results['task_sizes'])}, where {sign.least}% or more "
                f"is usual. For a new run, check {sign.fields} in docs/config.md."
            )
    return messages
