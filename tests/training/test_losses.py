from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from aspil_jax.training import losses
from aspil_jax.training.terms import Classes, CrossEntropy, Forward

UNSEEN = 50.0  # would take all the probability if it were not masked


def logits_of(*rows):
    """Logits whose softmax is proportional to `rows`, with one unseen class after them."""
    return jnp.array([[*np.log(row), UNSEEN] for row in rows])


def test_cross_entropy_ignores_unseen_classes():
    loss = losses.cross_entropy(logits_of([1, 3], [1, 1]), jnp.array([1, 0]), 0, 2)
    assert loss == pytest.approx((log(4 / 3) + log(2)) / 2)


def test_cross_entropy_on_new_classes_ignores_old_samples_and_old_logits():
    logits = logits_of([9, 1, 4], [9, 1, 1])
    assert losses.cross_entropy(logits, jnp.array([2, 0]), 1, 3) == pytest.approx(log(5 / 4))
    assert losses.cross_entropy(logits, jnp.array([0, 0]), 1, 3) == 0


def test_logit_adjustment_weighs_classes_by_their_counts_and_an_empty_one_as_the_floor():
    classes = Classes(1, 3, jnp.array([2.0, 7.0, 0.0, 0.0]), None)
    forward = Forward(logits_of([1, 1, 1]), None, jnp.array([0]), classes, None, None)
    assert CrossEntropy(adjusted=True)(forward) == pytest.approx(log((2 + 7 + 2) / 2))
    assert CrossEntropy()(forward) == pytest.approx(log(3))


def test_distillation_softens_both_sides_over_the_old_classes():
    # At temperature 2 the teacher says (1/4, 3/4) and the student (2/3, 1/3).
    loss = losses.distillation(logits_of([4, 1, 99]), logits_of([1, 9, 5]), 2, 2.0)
    assert loss == pytest.approx(log(3 / 2) / 4 + 3 * log(3) / 4)


# Two old classes and two new ones. The gaps are 0.4, -0.5, 0.1 and 0.6.
GAPS = [[0.1, 0.2, 0.6, 0.1], [0.7, 0.05, 0.05, 0.2], [0.3, 0.1, 0.2, 0.4], [0.1, 0.1, 0.1, 0.7]]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 0, 1, 3], log(2 + (0.4 + 0.1) / 2)),  # the two hardest old samples, not the new one
        ([2, 1, 2, 3], log(2 - 0.5)),  # fewer old samples than k
        ([2, 2, 3, 3], 0.0),
    ],
)
def test_margin_averages_the_hardest_fifth_of_the_batch(labels, expected):
    logits = logits_of(*GAPS, *[GAPS[3]] * 6)  # ten samples, so k = 2
    value, gradient = jax.value_and_grad(losses.margin)(logits, jnp.array(labels + [3] * 6), 2, 4)
    assert value == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(gradient).all()
    assert gradient.any() == bool(expected)


def test_icarl_terms_sum_binary_losses_over_their_own_classes():
    logits = logits_of([3, 1, 4])  # sigmoids of 3/4, 1/2 and 4/5
    new = losses.sigmoid_cross_entropy(logits, jnp.array([1]), 1, 3)
    assert new == pytest.approx(log(2) + log(5))
    old = losses.sigmoid_distillation(logits, logits_of([1, 7, 7]), 1)
    assert old == pytest.approx(log(4 / 3) / 2 + log(4) / 2)


def test_a_tiny_class_counts_as_ten_unless_every_old_class_is_smaller():
    assert losses.trusted_counts(np.array([44, 50, 1]), 1).tolist() == [44, 50, 10]
    assert losses.trusted_counts(np.array([5, 1, 80]), 2).tolist() == [5, 5, 80]
