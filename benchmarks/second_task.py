"""Sets a stage up as the second task would, with no training before it."""

from collections.abc import Iterator

import jax
import numpy as np

from aspil_jax.incremental import regions
from aspil_jax.learners.plan import Plan
from aspil_jax.models.network import Network, parameter_declarations
from aspil_jax.models.variables import fresh_variables
from aspil_jax.training.batches import DeviceImages
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.stage import Stage
from aspil_jax.training.state import TrainState


def started(plan: Plan, stage: Stage) -> tuple[StageRun, TrainState]:
    """Returns the run on two tasks' images, and an untrained state that is its own teacher."""
    network, key = Network(plan.method.architecture), jax.random.PRNGKey(0)
    variables = fresh_variables(network, key)
    old, seen = map(plan.curriculum.classes_after, (1, 2))
    images = plan.curriculum.train.of_classes(0, seen)
    task = Task(2, DeviceImages(images, len(images.labels)), old, seen, variables)
    run = StageRun(plan.setup, stage, task, key)
    masks = regions.all_old(variables["params"], parameter_declarations(network.architecture))
    before = Outcome(network.architecture, variables, images, 0, old, seen, None, variables)
    return run, run.first_state(before, masks)


def each_kind_of_step(plan: Plan) -> Iterator[tuple[str, StageRun, TrainState]]:
    """Yields each stage by name, and again without its auxiliary branch if that leaves."""
    for stage in plan.method.first_task + plan.method.later_tasks:
        run, state = started(plan, stage)
        yield stage.name, run, state
        if gone := run.companion_steps:
            state = state._replace(step=jax.device_put(np.int32(gone)))
            yield f"{stage.name} once a = 0", run, run.trimmed(state, gone)
