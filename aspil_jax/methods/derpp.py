"""DER++ (Buzzega et al., 2020): exemplars are replayed with their labels and stored logits.

Departures from the source, which fills a reservoir from a stream: logits are stored after the task
that brought an image, unaugmented and for the classes seen by then. Both replay losses read the
same herded exemplars.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspil_jax.config.field_kinds import not_negative
from aspil_jax.inference.embedder import Embedding
from aspil_jax.methods.entry import RATE_AND_HEAD, with_fields
from aspil_jax.methods.method import Method, one_stage
from aspil_jax.training.outcome import Outcome
from aspil_jax.training.terms import CrossEntropy, Forward, Term

_FIELDS = RATE_AND_HEAD | {"logit_weight": not_negative(0.3), "label_weight": not_negative(0.5)}


def first_logits(outcome: Outcome, embedding: Embedding) -> np.ndarray:
    """Returns each image's logits from the task that brought it, and NaN for later classes."""
    logits, seen = np.full_like(embedding.logits, np.nan), outcome.seen_classes
    logits[:, :seen] = embedding.logits[:, :seen]
    if (stored := outcome.exemplar_values) is not None:
        logits[: len(stored)] = np.nan
        logits[: len(stored), : stored.shape[1]] = stored  # `learn` may have widened the head
    return logits


@dataclasses.dataclass(frozen=True)
class HalfCrossEntropy(CrossEntropy):
    """The mean cross-entropy of the batch's exemplars, or of its other images."""

    of_exemplars: bool = False

    def __call__(self, forward: Forward) -> jax.Array:
        labels = jnp.where(forward.is_exemplar == self.of_exemplars, forward.labels, -1)
        return super().__call__(forward._replace(labels=labels))


@dataclasses.dataclass(frozen=True)
class LogitMatching(Term):
    """The mean squared difference between the exemplars' logits and their stored ones."""

    name = "logit_matching"

    def __call__(self, forward: Forward) -> jax.Array:
        stored = forward.exemplar_values
        is_stored = forward.is_exemplar[:, None] & ~jnp.isnan(stored)
        errors = jnp.where(is_stored, forward.logits[:, : stored.shape[1]] - stored, 0.0)
        by_image = jnp.square(errors).sum(1) / jnp.maximum(is_stored.sum(1), 1)
        return by_image.sum() / jnp.maximum(forward.is_exemplar.sum(), 1)


@with_fields(_FIELDS)
def derpp(config: ConfigDict) -> Method:
    section = config.derpp
    terms = (
        HalfCrossEntropy(),
        HalfCrossEntropy(section.label_weight, of_exemplars=True),
        LogitMatching(section.logit_weight),
    )
    method = one_stage(config, section.rate, section.head, terms, half_exemplars=True)
    return dataclasses.replace(method, exemplar_values=first_logits)
