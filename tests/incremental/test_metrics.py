import numpy as np
import pytest

from aspil_jax.incremental import metrics
from aspil_jax.incremental.metrics import Scores, average_accuracy, forgetting


def test_accuracy_pools_images_over_unequal_tasks():
    labels = np.array([0, 0, 1, 1, 1, 1, 2, 2])
    scores = Scores.of(np.array([0, 2, 1, 1, 1, 1, 0, 1]), labels, (2, 1))
    assert scores.per_class == [50, 100, 0]
    assert scores.per_task == pytest.approx([500 / 6, 0])
    assert scores.old_accuracy == pytest.approx(500 / 6)
    assert scores.accuracy == 62.5


def test_average_of_the_papers_curve_is_its_headline():
    curve = [90.5, 85.5, 82.52, 80, 76.08, 72.11, 68.74, 64.14, 61.97, 60.25]  # Table 1
    assert average_accuracy(curve) == pytest.approx(74.18, abs=0.005)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[80], [90, 70], [60, 50, 10]], (30 + 20) / 2),  # task 1 was best after task 2
        ([[50], [60, 99]], -10),
        ([[50]], 0),
    ],
)
def test_forgetting(matrix, expected):
    assert forgetting(matrix) == expected


def test_backward_transfer_top_5_and_task_aware_answers():
    assert metrics.backward_transfer([[90], [95, 80], [70, 76, 60]]) == -12
    assert metrics.backward_transfer([[90]]) is None
    logits, labels = np.tile(np.arange(7.0), (3, 1)), np.array([1, 2, 6])
    assert metrics.best_of_five(logits, labels).tolist() == [-1, 2, 6]
    assert metrics.best_in_true_task(logits, labels, [2, 0, 5]).tolist() == [1, 6, 6]
