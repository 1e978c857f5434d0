"""Measures aspil_jax."""

import tempfile
import time
from collections.abc import Iterator
from unittest import mock

import jax

import aspil_jax
from aspil_jax.learners.plan import make_plan
from aspil_jax.system import heap, runtime
from aspil_jax.training.loop import Dispatch, StageRun
from aspil_jax.training.state import TrainState
from benchmarks.second_task import each_kind_of_step, started
from benchmarks.workers import xla
from benchmarks.workers.prepare import config_of
from benchmarks.workers.request import Figures, Request, Rows
from benchmarks.workers.timing import time_steps

runtime.tune_process()  # as the commands do first


def step(request: Request) -> Rows:
    plan = make_plan(config_of(request))
    return {"": _time_stage(*started(plan, plan.method.later_tasks[0]), request.cold)}


def stages(request: Request) -> Rows:
    kinds = each_kind_of_step(make_plan(config_of(request)))
    return {name: _time_stage(run, state, request.cold) for name, run, state in kinds}


def _time_stage(run: StageRun, state: TrainState, cold: bool) -> Figures:
    latest = None

    def dispatches() -> Iterator[int]:
        nonlocal latest
        while True:  # a short stage starts over
            for done in run.run(state):
                if (done.state.companion is None) != (state.companion is None):
                    break
                latest = done.losses
                yield len(done.steps)

    with heap.trimmed_on_growth():  # as in `aspil_jax.train`
        figures = time_steps(dispatches(), lambda: jax.block_until_ready(latest), cold)
    if cold:
        return figures
    profiled = run.run(state)
    jax.block_until_ready((first := next(profiled)).losses)
    kernels = xla.kernels(lambda: next(profiled).losses) / len(first.steps)
    return {**figures, "kernels": kernels, **xla.device_memory()}


def run(request: Request) -> Rows:
    config = config_of(request)
    if request.cold:
        config.train.epoch_scale = 1e-9
    figures, traced, untimed = {"in_steps_seconds": 0.0, "steps": 0.0}, set(), StageRun.run

    def timed(self: StageRun, state: TrainState) -> Iterator[Dispatch]:
        """A dispatch that traces its step counts as time outside steps."""
        since, earlier = time.perf_counter(), None
        for done in untimed(self, state):
            jax.block_until_ready(earlier)  # leaves a GPU one dispatch to work on
            kind = self.stage, state.companion is None
            figures["in_steps_seconds"] += (time.perf_counter() - since) * (kind in traced)
            figures["steps"] += len(done.steps)
            traced.add(kind)
            yield done
            since, earlier, state = time.perf_counter(), done.losses, done.state

    with tempfile.TemporaryDirectory() as workdir, mock.patch.object(StageRun, "run", timed):
        results = aspil_jax.train(config, workdir)
    return {"": {**figures, "accuracy": results["average_accuracy"], **xla.device_memory()}}
