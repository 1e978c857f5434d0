"""What the baselines' tests share: hand-made forward passes, and a small config."""

import jax.numpy as jnp
from tiny import tiny_config

from aspil_jax.methods import declare_method
from aspil_jax.training.terms import Classes, Forward


def forward(logits=None, labels=(), old=2, seen=4, starts=None, counts=None, **rest):
    classes = Classes(old, seen, counts and jnp.array(counts, float), starts and jnp.array(starts))
    empty = {"features": None, "params": None, "layout": None}
    return Forward(logits=logits, labels=jnp.array(labels), classes=classes, **empty | rest)


def logs(*rows):
    return jnp.log(jnp.array(rows, float))


def config_of(method, **overrides):
    small = {"model__backbone": "two_layers", "train__epochs": 48, "abd__generator_width": 16}
    small["foster__largest_beta"] = 0.9  # for classes of 10 and 60 images
    return tiny_config(method=method, **small | overrides)


def loss_of(method, forward, stage=0, **overrides):
    terms = declare_method(config_of(method, **overrides)).later_tasks[stage].terms
    return sum(term.weight_for(forward.classes) * term(forward) for term in terms)
