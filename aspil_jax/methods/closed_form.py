"""SimpleCIL and RanPAC: heads on a frozen encoder that are solved, not trained."""

from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import MOST_EPOCHS, not_negative, positive, switch, whole
from aspil_jax.errors import InputError
from aspil_jax.heads.head import HeadSettings
from aspil_jax.methods.entry import with_fields
from aspil_jax.methods.method import SolvedMethod, require_one_input, scaled_epochs
from aspil_jax.models.backbones.vit import ADAPTER
from aspil_jax.models.variables import ParameterPath, is_in_head
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import CrossEntropy

_RANPAC_FIELDS = {
    "width": whole(10_000, 1, 50_000),
    "penalty": not_negative(0.0),
    "balanced": switch(False),
    "logistic_weight": not_negative(0.0),
    "adapter": switch(False),
    "adapter_epochs": whole(20, 1, MOST_EPOCHS),
    "adapter_rate": positive(1e-3),
}


@with_fields({}, reads_memory_size=False, needs_encoder=True)
def simplecil(config: ConfigDict) -> SolvedMethod:
    """Declares SimpleCIL (Zhou et al., 2023): the cosine to each class's mean feature."""
    _require_encoder(config)
    return SolvedMethod(HeadSettings())


@with_fields(_RANPAC_FIELDS, reads_memory_size=False, needs_encoder=True)
def ranpac(config: ConfigDict) -> SolvedMethod:
    """Declares RanPAC (McDonnell et al., 2023): ridge regression on a random projection."""
    _require_encoder(config)
    section = config.ranpac
    head = HeadSettings(
        section.width, section.penalty, section.balanced, config.seed, section.logistic_weight
    )
    epochs, rate = scaled_epochs(config, section.adapter_epochs), section.adapter_rate
    stage = Stage("adapt", epochs, rate, (CrossEntropy(),), trains=_is_adapted, optimiser="adamw")
    return SolvedMethod(head, stage if section.adapter else None)


def _is_adapted(path: ParameterPath) -> bool:
    return ADAPTER in path or is_in_head(path)


def _require_encoder(config: ConfigDict) -> None:
    if not config.model.encoder:
        raise InputError(
            f"{config.method} needs a frozen encoder. Add --config.model.encoder=dinov2-small, or "
            "use --config=cifar100_pretrained.py."
        )
    require_one_input(config)
