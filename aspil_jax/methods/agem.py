"""A-GEM (Chaudhry et al., 2019): no step may raise the loss on a batch of exemplars."""

import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from aspil_jax.methods.entry import RATE_AND_HEAD, with_fields
from aspil_jax.methods.method import Method, one_stage
from aspil_jax.models.channels import Tree


def project(gradient: Tree, reference: Tree) -> Tree:
    """Returns the gradient g without its conflict with r: g - (g·r / r·r) r if g·r < 0, else g."""
    conflict = jnp.minimum(optax.tree.vdot(gradient, reference), 0.0)
    length = jnp.maximum(optax.tree.vdot(reference, reference), 1e-20)
    return optax.tree.add_scale(gradient, -conflict / length, reference)


@with_fields(RATE_AND_HEAD)
def agem(config: ConfigDict) -> Method:
    section = config.agem
    return one_stage(config, section.rate, section.head, half_exemplars=True, steer=project)
