"""Whether one fused update over all parameters beats one for each array."""

from collections.abc import Iterator

import jax
import numpy as np
import optax

from aspil_jax.learners.plan import make_plan
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Network
from aspil_jax.models.variables import fresh_variables
from aspil_jax.system import runtime
from benchmarks.workers import xla
from benchmarks.workers.prepare import config_of
from benchmarks.workers.request import Figures, Request, Rows
from benchmarks.workers.timing import time_steps


def update(request: Request) -> Rows:
    runtime.tune_process()
    plan = make_plan(config_of(request))
    params = fresh_variables(Network(plan.method.architecture), jax.random.key(0))["params"]
    sgd = optax.chain(
        optax.add_decayed_weights(plan.setup.weight_decay),
        optax.sgd(1e-3, plan.config.train.momentum, nesterov=True),
    )
    forms = {"an update for each array": sgd, "one fused update": optax.flatten(sgd)}
    return {name: _time(form, params, request.cold) for name, form in forms.items()}


def _time(optimiser: optax.GradientTransformation, params: Tree, cold: bool) -> Figures:
    def apply(state: Tree, gradients: Tree) -> Tree:
        updates, momentum = optimiser.update(gradients, state[1], state[0])
        return optax.apply_updates(state[0], updates), momentum

    compiled = jax.jit(apply, donate_argnums=0)
    gradients, params = (jax.device_put(jax.tree.map(np.array, params)) for _ in range(2))
    state = params, jax.jit(optimiser.init)(params)

    def dispatches() -> Iterator[int]:
        nonlocal state
        while True:
            state = compiled(state, gradients)
            yield 1

    figures = time_steps(dispatches(), lambda: jax.block_until_ready(state), cold)
    return {**figures, "kernels": xla.kernels(lambda: compiled(state, gradients))}
