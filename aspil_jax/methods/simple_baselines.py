"""The baselines that need no term or hook of their own. docs/baselines.md gives the sources.

Departures from the sources: `icarl` sums its losses over classes at a rate of 0.1, where the
source's 2.0 on their mean over 100 classes equals 0.02 on the sum. Its class means use no flipped
copies, and a class with no exemplar keeps its last mean. `lwf` does not warm up the new head.
"""

import dataclasses

from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive
from aspil_jax.methods.entry import RATE_AND_HEAD, with_fields
from aspil_jax.methods.method import Method, one_stage
from aspil_jax.training.stage import Scope
from aspil_jax.training.terms import (
    CrossEntropy,
    Distillation,
    SigmoidCrossEntropy,
    SigmoidDistillation,
)


@with_fields(RATE_AND_HEAD, reads_memory_size=False)
def finetune(config: ConfigDict) -> Method:
    """Declares the lower bound, which minimises cross-entropy on the new images alone."""
    method = one_stage(config, config.finetune.rate, config.finetune.head)
    return dataclasses.replace(method, memory_size=None)


@with_fields(RATE_AND_HEAD)
def replay(config: ConfigDict) -> Method:
    """Declares replay: cross-entropy on the new images and the exemplars, shuffled together."""
    return one_stage(config, config.replay.rate, config.replay.head)


@with_fields(RATE_AND_HEAD)
def er(config: ConfigDict) -> Method:
    """Declares ER (Chaudhry et al., 2019): cross-entropy on batches that are half exemplars."""
    return one_stage(config, config.er.rate, config.er.head, half_exemplars=True)


@with_fields(RATE_AND_HEAD | {"kd_weight": positive(1.0)}, reads_memory_size=False)
def lwf(config: ConfigDict) -> Method:
    """Declares LwF (Li and Hoiem, 2016): no memory, and old outputs distilled on new images."""
    section = config.lwf
    terms = (CrossEntropy(new_classes_only=True), Distillation(section.kd_weight))
    method = one_stage(config, section.rate, section.head, terms, scope=Scope.ALL_BUT_OLD_CLASSES)
    return dataclasses.replace(method, memory_size=None)


@with_fields(RATE_AND_HEAD | {"kd_weight": positive(2.0)})
def adjusted_kd(config: ConfigDict) -> Method:
    """Declares distillation plus cross-entropy with logit adjustment (Menon et al., 2021)."""
    section = config.adjusted_kd
    terms = (CrossEntropy(adjusted=True), Distillation(section.kd_weight))
    return one_stage(config, section.rate, section.head, terms)


@with_fields(RATE_AND_HEAD)
def icarl(config: ConfigDict) -> Method:
    """Declares iCaRL (Rebuffi et al., 2017): sigmoid outputs, distillation and nearest means."""
    terms = (SigmoidCrossEntropy(), SigmoidDistillation())
    method = one_stage(config, config.icarl.rate, config.icarl.head, terms, terms[:1])
    return dataclasses.replace(method, nearest_mean=True)


@with_fields(RATE_AND_HEAD, reads_memory_size=False)
def joint(config: ConfigDict) -> Method:
    """Declares the upper bound: at each task, a fresh network learns every image seen so far."""
    method = one_stage(config, config.joint.rate, config.joint.head, from_scratch=True)
    return dataclasses.replace(
        method, first_task=method.later_tasks, memory_size=None, keeps_all_data=True
    )
