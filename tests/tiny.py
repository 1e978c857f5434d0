"""The one tiny run that the tests share, so that each kind of stage compiles once."""

import os
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

import aspil_jax
from aspil_jax import extend
from aspil_jax.config.values import resolve, with_overrides
from aspil_jax.learners.plan import make_plan
from aspil_jax.training import parallel
from aspil_jax.training.batches import DeviceImages
from aspil_jax.training.loop import StageRun, Task
from aspil_jax.training.outcome import Outcome

ROOT = Path(__file__).parents[1]
OVERRIDES = {
    "data.task_sizes": "(2, 3, 2)",
    "data.train_per_class": "60",
    "data.augment": "basic",
    "memory.size": "50",
    "model.width": "8",
    "train.epochs": "12",
}
QUICKSTART, SGD_CONFIG = ROOT / "configs/quickstart.py", ROOT / "tests/quickstart_sgd.py"
FLAGS = [f"--config={QUICKSTART}", *(f"--config.{name}={v}" for name, v in OVERRIDES.items())]
PLUGIN = f"--plugin={__file__}"  # gives another process the backbone below
EVERY_OPTION = {
    "model__backbone": "two_layers",
    "data__augment": "none",
    "train__warmup_share": 0.1,
    "train__mixup": 0.4,
    "aspil__head_epochs": 2,
}
MUON_RUN = EVERY_OPTION | {"data__task_sizes": (2, 3)}
MUON_FLAGS = [
    *FLAGS,
    PLUGIN,
    *(f"--config.{k.replace('__', '.')}={v}" for k, v in MUON_RUN.items()),
]


class TwoLayers(extend.Backbone):
    """Compiles in a fraction of a ResNet's time, for tests of what is not the network."""

    @nn.compact
    def __call__(self, x, mode):
        first = self.stem_map(x, mode, "first")
        return [first, self.last_level(first, mode)]

    @nn.compact
    def last_level(self, x, mode):
        y = extend.ConvNorm(8 * self.width, "last", 5, 4, name="last")(x, mode)
        y = self.masking.apply(extend.FeatureMap(y, "last"), x)
        return extend.FeatureMap(y if self.signed else nn.relu(y), "last")


extend.add_backbone("two_layers", TwoLayers)


def tiny_config(file=QUICKSTART, /, **overrides):
    """Write a dot in a field's name as two underscores."""
    named = {name.replace("__", "."): str(value) for name, value in overrides.items()}
    return resolve(with_overrides(aspil_jax.load_config(file), OVERRIDES | named))


def solved_config(method, encoder, **overrides):
    """The tiny run on an encoder, without the settings that only a network reads."""
    untouched = {"data__augment": "none", "memory__size": 100, "model__width": 16}
    return tiny_config(method=method, model__encoder=encoder, **untouched | overrides)


def second_task_stage(snapshot, name, **overrides):
    """A stage of ASPIL's second task, and its first state if it began from `snapshot`."""
    plan = make_plan(tiny_config(**{"aspil__head_epochs": 2} | overrides))
    stage = next(stage for stage in plan.method.later_tasks if stage.name == name)
    capacity = max(map(plan.training_set_size, plan.tasks))
    images = DeviceImages(plan.training_set(2, snapshot.memory), capacity)
    run = StageRun(
        plan.setup, stage, Task(2, images, 2, 5, snapshot.variables), jax.random.PRNGKey(0)
    )
    return run, run.first_state(outcome_of(snapshot.variables), snapshot.regions)


def outcome_of(variables):
    """Enough of an outcome for a stage that has no hook."""
    return Outcome(None, variables, None, 0, 0, 0, None)


def state_after(run, state, steps):
    return next(parallel.to_host(done.state) for done in run.run(state) if done.steps.stop == steps)


def losses_at(run, state, step):
    done = next(done for done in run.run(state) if step in done.steps)
    losses = parallel.to_host(done.losses)
    return {name: values[done.steps.index(step)] for name, values in losses.items()}


def random_images(count, side=8):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)


def python(*arguments, **environment):
    """Starts Python in a process of its own, where the package and the tests can be imported."""
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests", ROOT / "tests/training"]))
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output
