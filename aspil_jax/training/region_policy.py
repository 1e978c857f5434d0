"""The hooks through which a stage divides its network's channels into regions."""

import dataclasses

import jax
import optax

from aspil_jax.incremental.regions import ChannelScores, Regions
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture, Network
from aspil_jax.training.state import TrainState

Transforms = list[optax.GradientTransformation]


@dataclasses.dataclass(frozen=True)
class RegionPolicy:
    """The base class of policies, which leaves the regions and the variables as they are."""

    def first_variables(
        self, variables: Tree, regions: Regions, network: Network, key: jax.Array
    ) -> Tree:
        return variables

    def first_scores(self, regions: Regions, steps: int) -> ChannelScores | None:
        """Returns the scores that the stage keeps of each channel, before its first step."""
        return None

    def next_scores(
        self, state: TrainState, gradients: Tree, declarations: Tree
    ) -> ChannelScores | None:
        return state.channel_scores

    def around(
        self,
        optimiser: Transforms,
        declarations: Tree,
        regions: Regions,
        step: jax.Array,
        steps: jax.Array,
    ) -> Transforms:
        """Returns the optimiser's chain, with any transforms before and after it."""
        return optimiser

    def division_step(self, steps: int) -> int | None:
        """Returns the step before which `divided` is called, if any."""
        return None

    def divided(self, state: TrainState, architecture: Architecture, task: int) -> Regions:
        """Returns new regions. They and `state` are on the devices."""
        return state.regions
