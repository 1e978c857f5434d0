"""ASPIL and the baselines, each declared as stages for the one engine."""

from collections.abc import Callable

from ml_collections import ConfigDict

from aspil_jax.errors import require_choice
from aspil_jax.methods import (
    agem,
    aspil,
    baselines,
    bic,
    e2e,
    ewc,
    lucir,
    scr,
    split_and_bridge,
    wa,
)
from aspil_jax.methods.method import Method

METHODS: dict[str, Callable[[ConfigDict], Method]] = {
    "aspil": aspil.aspil,
    "finetune": baselines.finetune,
    "replay": baselines.replay,
    "icarl": baselines.icarl,
    "joint": baselines.joint,
    "lwf": baselines.lwf,
    "ewc": ewc.ewc,
    "agem": agem.agem,
    "er": baselines.er,
    "e2e": e2e.e2e,
    "bic": bic.bic,
    "lucir": lucir.lucir,
    "scr": scr.scr,
    "split_and_bridge": split_and_bridge.split_and_bridge,
    "wa": wa.wa,
    "adjusted_kd": baselines.adjusted_kd,
}


def declare_method(config: ConfigDict) -> Method:
    require_choice("method", config.method, METHODS, extensible=True)
    return METHODS[config.method](config)
