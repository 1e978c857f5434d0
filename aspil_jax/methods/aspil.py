"""ASPIL: the paper's algorithms C1 to C5, as a list of stages."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import (
    MOST_EPOCHS,
    not_negative,
    one_of,
    optional,
    positive,
    share,
    share_or_zero,
    switch,
    text,
    whole,
)
from aspil_jax.errors import InputError
from aspil_jax.methods.aspil_branch import fused_branch
from aspil_jax.methods.aspil_regions import Ranking, Revival
from aspil_jax.methods.entry import with_fields
from aspil_jax.methods.method import (
    Method,
    epoch_budget,
    plain_architecture,
    scaled_epochs,
    share_of_budget,
)
from aspil_jax.training.stage import Scope, Stage
from aspil_jax.training.terms import CrossEntropy, Distillation, Margin, Term

_FIELDS = {
    "rate": positive(0.1),
    "momentum": optional(share_or_zero(0.0)),
    "decay_vectors": switch(True),
    "head": text("linear"),
    # Every stage restarts the rate, so one stage of each task gets nearly all of the epochs.
    "split_share": share(0.96),
    "isolation_share": share(0.07),
    "head_epochs": whole(0, 0, MOST_EPOCHS),
    "kd_weight": not_negative(2.0),
    "ce_weight": positive(1.0),
    "margin_weight": not_negative(0.05),
    "l1_weight": not_negative(1e-4),
    "temperature": positive(2.0),
    "logit_adjustment": switch(True),
    "kd_in_isolation": switch(True),
    "isolation": switch(True),
    "old_ratio": share(0.9),
    "last_old_ratio": share_or_zero(0.0),
    "old_ratio_tasks": whole(0, 0),
    "ranking": one_of("use", "gamma"),
    "fade": switch(True),
    "fusion": one_of("linear", "sine", "cosine", "quadratic", "none"),
    "probe_isolation": switch(False),
}


def _exemplars_alone(labels: np.ndarray, exemplars: int) -> np.ndarray:
    return np.arange(len(labels)) < exemplars


@with_fields(_FIELDS, reads_slm_and_gbf=True)
def aspil(config: ConfigDict) -> Method:
    section, model = config.aspil, config.model
    budget, head_epochs = epoch_budget(config), scaled_epochs(config, section.head_epochs)

    def stage(name: str, epochs: int, terms: tuple[Term, ...], **rest: Any) -> Stage:
        weighted = tuple(term for term in terms if term.weight)
        return Stage(name, max(1, epochs), section.rate, weighted, **rest)

    plain = (CrossEntropy(),)  # equation 6
    distillation = Distillation(section.kd_weight, section.temperature)
    isolated: tuple[Term, ...] = (CrossEntropy(adjusted=section.logit_adjustment),)  # equation 8
    if section.kd_in_isolation:
        isolated += (distillation,)
    classification = CrossEntropy(section.ce_weight, adjusted=section.logit_adjustment)
    combined = (distillation, classification, Margin(section.margin_weight))  # equation 11
    auxiliary = fused_branch(section.fusion) if model.gbf and section.fusion != "none" else None

    if section.isolation:
        last_ratio = section.last_old_ratio or section.old_ratio
        ratio_tasks = section.old_ratio_tasks or len(config.data.task_sizes)
        ranking = Ranking(
            section.l1_weight,
            section.fade,
            section.old_ratio,
            last_ratio,
            ratio_tasks,
            section.ranking == "use",
        )
        splitting, isolating = (
            share_of_budget(config, part) for part in (section.split_share, section.isolation_share)
        )
        first_task: tuple[Stage, ...] = (
            stage("initialise", budget - splitting, plain),
            stage("split", splitting, plain, policy=ranking),
        )
        later_tasks: tuple[Stage, ...] = (
            stage("isolate", isolating, isolated, scope=Scope.FREE_REGION, policy=Revival()),
            stage("integrate", budget - isolating, combined, policy=ranking, companion=auxiliary),
        )
    else:  # the remaining stage takes the whole epoch budget
        first_task = (stage("initialise", budget, plain),)
        later_tasks = (stage("integrate", budget, combined, companion=auxiliary),)
    if section.probe_isolation:  # Table 4: what the features still hold of the old classes
        if not (section.isolation and (config.memory.size or config.memory.per_class)):
            raise InputError("aspil.probe_isolation needs aspil.isolation and a memory.")
        probe = stage("probe", head_epochs, plain, scope=Scope.HEAD, subset=_exemplars_alone)
        later_tasks = (later_tasks[0], probe)
    elif section.head_epochs:
        later_tasks += (stage("fine-tune", head_epochs, combined, scope=Scope.HEAD),)

    architecture = dataclasses.replace(
        plain_architecture(config, section.head),
        slm=model.slm,
        slm_context=model.slm_context,
        gbf=model.gbf,
    )
    return Method(
        architecture,
        first_task,
        later_tasks,
        config.memory.size,
        momentum=section.momentum,
        decays_vectors=section.decay_vectors,
    )
