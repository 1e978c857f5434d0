"""The registry of methods: ASPIL and the baselines, each declared as a list of stages."""

import dataclasses

from ml_collections import ConfigDict

from aspil_jax.config.fields import METHOD_SECTIONS
from aspil_jax.errors import InputError, require_choice
from aspil_jax.methods import (
    abd,
    agem,
    aspil,
    bic,
    closed_form,
    der,
    derpp,
    e2e,
    ewc,
    foster,
    kept_regions,
    lucir,
    scr,
    simple_baselines,
    split_and_bridge,
    wa,
)
from aspil_jax.methods.entry import Declare, MethodEntry
from aspil_jax.methods.method import Method, SolvedMethod

_BUILT_IN = (
    aspil.aspil,
    simple_baselines.finetune,
    simple_baselines.replay,
    simple_baselines.icarl,
    simple_baselines.joint,
    simple_baselines.lwf,
    ewc.ewc,
    agem.agem,
    simple_baselines.er,
    e2e.e2e,
    bic.bic,
    lucir.lucir,
    scr.scr,
    split_and_bridge.split_and_bridge,
    wa.wa,
    simple_baselines.adjusted_kd,
    closed_form.simplecil,
    closed_form.ranpac,
    abd.abd,
    foster.foster,
    derpp.derpp,
    kept_regions.kept_regions,
    der.der,
    der.memo,
)

METHODS: dict[str, Declare] = {}


def register(name: str, entry: MethodEntry) -> None:
    """Makes `name` a value of `method`, and adds the method's fields to the config."""
    METHODS[name] = entry.declare
    METHOD_SECTIONS[name] = entry.section


for _entry in _BUILT_IN:
    register(_entry.declare.__name__, _entry)


def declare_method(config: ConfigDict) -> Method | SolvedMethod:
    require_choice("method", config.method, METHODS, extensible=True)
    method, per_class = METHODS[config.method](config), config.memory.per_class
    if not per_class or isinstance(method, SolvedMethod) or method.memory_size is None:
        return method
    if method.memory_size != config.memory.size:
        raise InputError(
            f"{config.method} sets its own memory_size, so memory.per_class would have no effect. "
            "Set it to 0."
        )
    return dataclasses.replace(method, memory_per_class=per_class)
