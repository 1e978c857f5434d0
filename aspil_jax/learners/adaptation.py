"""Trains an encoder's adapters on the first task, after which the encoder is frozen for good."""

import dataclasses

from aspil_jax.learners.network import train_stages
from aspil_jax.learners.plan import Plan
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.models.encoders.as_backbone import with_adapters_of
from aspil_jax.storage.snapshots import RollingSnapshot
from aspil_jax.system import processes


def with_adapted_encoder(
    plan: Plan, interrupted: RollingSnapshot | None, supervisor: Supervisor
) -> tuple[Plan, RollingSnapshot]:
    """Returns the plan on the adapted encoder's features, and the snapshot of the stage's end."""
    assert plan.adaptation
    assert plan.encoding
    outcome, _, log, state = train_stages(plan.adaptation, None, interrupted, supervisor)
    assert state
    # Encoding may take longer than the training did, and a stop there must not undo it.
    supervisor.save(ended := RollingSnapshot(1, 0, log, RollingSnapshot.arrays_of(state)))
    encoding = plan.encoding.using(with_adapters_of(outcome.variables, plan.encoding.encoder))
    curriculum = processes.on_first(lambda: plan.curriculum.encoded(encoding.with_progress))
    return dataclasses.replace(plan, curriculum=curriculum, encoding=encoding), ended
