"""Checks a config's training fields, and turns them into the settings of the compiled step."""

import warnings

import jax
from ml_collections import ConfigDict

from aspil_jax.config.fields import SHARED_FIELDS
from aspil_jax.data.augment.pipelines import AUGMENTATIONS, WITHOUT_FLIPS
from aspil_jax.errors import InputError, require_choice
from aspil_jax.methods.method import Method
from aspil_jax.system import runtime
from aspil_jax.training.state import Setup


def setup_of(config: ConfigDict, method: Method, augment: str) -> Setup:
    require_choice("data.augment", augment, AUGMENTATIONS)
    if method.architecture.reads_features and augment != "none":
        warnings.warn(
            "An encoder sees each image once, so data.augment has no effect.", stacklevel=2
        )
        augment = "none"
    _require_even_batches(config, method)
    train = config.train
    momentum = train.momentum if method.momentum is None else method.momentum
    if train.momentum not in (momentum, SHARED_FIELDS["train.momentum"].default):
        warnings.warn(
            f"train.momentum does not reach {config.method}, which has its own of {momentum} in "
            f"this config. Set {config.method}.momentum instead.",
            stacklevel=2,
        )
    return Setup(
        architecture=method.architecture,
        augmentation=(AUGMENTATIONS if config.data.flip else WITHOUT_FLIPS)[augment],
        batch_size=train.batch_size,
        momentum=momentum,
        weight_decay=train.weight_decay,
        precision=runtime.fastest_precision() if train.precision == "auto" else train.precision,
        steps_per_dispatch=train.steps_per_dispatch or runtime.fastest_steps_per_dispatch(),
        schedule=train.schedule,
        warmup_share=train.warmup_share,
        mixup=train.mixup,
        label_smoothing=train.label_smoothing,
        averaged_share=train.averaged_share,
        optimiser=train.optimiser,
        decays_vectors=method.decays_vectors,
    )


def _require_even_batches(config: ConfigDict, method: Method) -> None:
    batch_size, devices = config.train.batch_size, jax.device_count()
    if batch_size % devices:
        raise InputError(
            f"train.batch_size is {batch_size}, which {devices} devices cannot share evenly. "
            f"Choose a multiple of {devices}, or use fewer devices."
        )
    is_halved = any(stage.half_exemplars for stage in method.first_task + method.later_tasks)
    if is_halved and batch_size % (2 * devices):
        raise InputError(
            f"train.batch_size is {batch_size}, but {config.method} gives half of each "
            f"device's batch to exemplars. Choose a multiple of {2 * devices}."
        )
