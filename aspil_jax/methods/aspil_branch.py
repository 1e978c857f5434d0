"""GBF's auxiliary branch, as a companion that learns the new classes and feeds the fusion."""

import dataclasses

import flax.linen as nn
import jax

from aspil_jax.models.gbf import AuxiliaryLevels
from aspil_jax.models.layers import Mode
from aspil_jax.models.network import AuxiliaryBranch
from aspil_jax.training import schedules
from aspil_jax.training.companion import Batch, Companion, Feed
from aspil_jax.training.terms import CrossEntropy, Forward


class _FusedBranch(nn.Module):
    fusion: str

    @nn.compact
    def __call__(self, batch: Batch, mode: Mode) -> Feed:
        branch = AuxiliaryBranch(batch.architecture)
        nn.share_scope(self, branch)
        logits, projected = branch(batch.images, mode)
        weight = schedules.fusion_weight(batch.step, batch.steps, self.fusion)
        return Feed(batch.images, logits, AuxiliaryLevels(projected, weight))


@dataclasses.dataclass(frozen=True)
class _BranchCrossEntropy(CrossEntropy):
    def __call__(self, forward: Forward) -> jax.Array:
        return super().__call__(forward._replace(logits=forward.companion))


def fused_branch(fusion: str) -> Companion:
    """Returns the branch for an entry of `schedules.FUSIONS`. It leaves once its weight is zero."""
    return Companion(
        _FusedBranch(fusion),
        (_BranchCrossEntropy(new_classes_only=True),),
        feeds=True,
        leaves_at_percent=schedules.FUSIONS[fusion].ends_at,
    )
