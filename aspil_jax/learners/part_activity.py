"""Measures how much isolation, SLM and GBF act in a trained network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aspil_jax.incremental import regions
from aspil_jax.inference.embedder import Embedding
from aspil_jax.methods.aspil_regions import Ranking, Revival
from aspil_jax.models.network import parameter_declarations
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage


def slm_and_gbf_shares(embedding: Embedding) -> dict[str, Any]:
    """Returns `closed_share` and `fusion_share`, as percentages over the embedded images."""
    closed, norms = embedding.closed_shares, embedding.fusion_norms
    fusion_share = None
    if norms.any():
        gathered, fused = norms.mean(0)
        fusion_share = float(100 * gathered / fused)
    return {
        "closed_share": (100 * closed.mean(0)).tolist() if len(closed) else [],
        "fusion_share": fusion_share,
    }


def can_keep_revived_channels(stages: Sequence[Stage]) -> bool:
    return {Revival, Ranking} <= {type(stage.policy) for stage in stages}


def channel_shares(
    outcome: Outcome, now: regions.Regions, at_revival: regions.Regions | None
) -> dict[str, float | None]:
    """Returns `live_share` and `revived_kept`, as percentages.

    `now` and `at_revival` are the regions after and before the task. `at_revival` is None if the
    task could not keep any revived channel.
    """
    if not now:  # stock layers declare no channels
        return {"live_share": None, "revived_kept": None}
    declarations = parameter_declarations(outcome.architecture)
    has_large_gamma = regions.channels_with_large_gamma(outcome.variables["params"], declarations)

    def joined(by_space: Mapping[str, Any]) -> np.ndarray:
        return np.concatenate([by_space[space] for space in has_large_gamma])

    old = joined(now)

    def kept_share(among: np.ndarray) -> float | None:
        return float(100 * (joined(has_large_gamma) & old)[among].mean()) if among.any() else None

    return {
        "live_share": None if old.all() else kept_share(old),
        "revived_kept": kept_share(~joined(at_revival)) if at_revival else None,
    }
