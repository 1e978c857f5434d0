"""How ASPIL ranks its channels, fades the free ones out, and revives them (section 3.1)."""

import dataclasses
import functools

import jax
import numpy as np
import optax

from aspil_jax.incremental import regions as channels
from aspil_jax.incremental.regions import ChannelScores, Regions
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture, Network, parameter_declarations
from aspil_jax.models.variables import fresh_variables, variable_declarations
from aspil_jax.training import parallel, schedules
from aspil_jax.training.channel_transforms import add_l1_gradient, fade_channels
from aspil_jax.training.region_policy import RegionPolicy, Transforms
from aspil_jax.training.state import TrainState


@dataclasses.dataclass(frozen=True)
class Revival(RegionPolicy):
    """Cuts the free channels out of the old region, and starts them afresh."""

    def first_variables(
        self, variables: Tree, regions: Regions, network: Network, key: jax.Array
    ) -> Tree:
        fresh, declarations = fresh_variables(network, key), variable_declarations(network)
        return channels.revive(
            channels.cut(variables, declarations, regions), fresh, declarations, regions
        )


@dataclasses.dataclass(frozen=True)
class Ranking(RegionPolicy):
    """Ranks the channels into an old and a free region, with L1 on γ to pull them apart."""

    l1_weight: float  # δ
    fade: bool  # silence the free channels during the stage; else only rank, at its last step
    first_old_ratio: float
    last_old_ratio: float
    ratio_tasks: int  # tasks over which the ratio moves from first to last (equation 16)
    by_use: bool  # ranks by what fading a channel would cost the loss, not by its |γ|

    def first_scores(self, regions: Regions, steps: int) -> ChannelScores | None:
        # A stage of a few steps ranks before it has seen a gradient, and so by γ.
        if not (self.by_use and self.division_step(steps)):
            return None
        return jax.tree.map(lambda old: np.zeros(old.shape, np.float32), regions)

    def next_scores(
        self, state: TrainState, gradients: Tree, declarations: Tree
    ) -> ChannelScores | None:
        if state.channel_scores is None:
            return None
        costs = channels.fading_costs(state.main.variables["params"], gradients, declarations)
        count = schedules.recent_steps(state.step)
        return schedules.running_mean(state.channel_scores, costs, count)

    def around(
        self,
        optimiser: Transforms,
        declarations: Tree,
        regions: Regions,
        step: jax.Array,
        steps: jax.Array,
    ) -> Transforms:
        gammas = jax.tree.map(lambda declared: declared.is_ranked_gamma, declarations)
        chain = [optax.masked(add_l1_gradient(self.l1_weight), gammas), *optimiser]
        if not self.fade:
            return chain
        is_ranked = step >= schedules.ranking_step(steps, fade=True)
        fading = channels.fading_masks(
            declarations, {s: old | ~is_ranked for s, old in regions.items()}
        )
        return [*chain, fade_channels(fading, schedules.fade_steps_left(step, steps))]

    def division_step(self, steps: int) -> int:
        return schedules.ranking_step(steps, self.fade)

    def divided(self, state: TrainState, architecture: Architecture, task: int) -> Regions:
        old_ratio = channels.growing_old_ratio(
            task, self.first_old_ratio, self.last_old_ratio, self.ratio_tasks
        )
        params, ratio = state.main.variables["params"], parallel.replicate(np.float32(old_ratio))
        return _compiled_ranking(architecture)(params, state.channel_scores, ratio)


@functools.cache
def _compiled_ranking(architecture: Architecture) -> parallel.Mapped:
    declarations = parameter_declarations(architecture)

    def rank(params: Tree, costs: Tree, old_ratio: jax.Array) -> Regions:
        return channels.rank(params, declarations, old_ratio, costs)

    return parallel.on_each_device(rank)
