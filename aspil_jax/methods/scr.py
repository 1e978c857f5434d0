"""Supervised contrastive replay (Mai et al., 2021): two views of each image, and no classifier."""

import dataclasses

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import positive
from aspil_jax.methods.entry import RATE, with_fields
from aspil_jax.methods.method import Method, epoch_budget, plain_architecture
from aspil_jax.models.head import PROJECTION, l2_normalise
from aspil_jax.training.stage import Stage
from aspil_jax.training.terms import Forward, Term


@dataclasses.dataclass(frozen=True)
class SupervisedContrast(Term):
    """The mean cross-entropy of picking a sample of the same class from the rest of the batch."""

    name = "supervised_contrast"
    temperature: float = 0.07

    def __call__(self, forward: Forward) -> jax.Array:
        embeddings, labels = l2_normalise(forward.logits), forward.labels
        others = ~jnp.eye(len(labels), dtype=bool)
        similarities = embeddings @ embeddings.T / self.temperature
        log_chances = jax.nn.log_softmax(similarities, where=others)
        positives = others & (labels[:, None] == labels)  # the second view is always one
        return -(jnp.where(positives, log_chances, 0.0).sum(1) / positives.sum(1)).mean()


@with_fields(RATE | {"temperature": positive(0.07)})
def scr(config: ConfigDict) -> Method:
    terms = (SupervisedContrast(temperature=config.scr.temperature),)
    stage = Stage(
        "train", epoch_budget(config), config.scr.rate, terms, half_exemplars=True, views=2
    )
    architecture = dataclasses.replace(plain_architecture(config, "linear"), head=PROJECTION)
    return Method(architecture, (stage,), (stage,), config.memory.size, nearest_mean=True)
