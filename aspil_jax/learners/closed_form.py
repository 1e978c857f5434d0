"""Learns one task by solving a head on an encoder's features."""

import dataclasses
import time

from aspil_jax.learners.plan import Plan
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.learners.task_snapshot import task_snapshot
from aspil_jax.learners.task_start import before_training
from aspil_jax.storage.snapshots import RollingSnapshot, TaskLog, TaskSnapshot
from aspil_jax.system import processes


def learn_task(
    plan: Plan,
    previous: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
    supervisor: Supervisor,
) -> TaskSnapshot:
    """Learns the task after `previous`. `interrupted` can only hold the log of its adapters."""
    task, log = previous.task + 1 if previous else 1, interrupted.log if interrupted else TaskLog()
    supervisor.start_task_without_steps(task)

    def solved() -> TaskSnapshot:
        assert plan.method.solve
        outcome, started = before_training(plan, task, previous), time.monotonic()
        solution = plan.method.solve(outcome)
        log.seconds["solve"] = time.monotonic() - started
        outcome = dataclasses.replace(outcome, variables=solution.variables)
        return task_snapshot(plan, task, outcome, {}, previous, log, solution)

    return processes.on_first(solved)
