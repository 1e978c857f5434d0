"""SimpleCIL's and RanPAC's solutions, on features whose classes are Gaussian."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from tiny import tiny_config

import aspil_jax
from aspil_jax.data.images import LabelledImages
from aspil_jax.incremental import metrics, ridge
from aspil_jax.methods import declare_method
from aspil_jax.training.outcome import Outcome


def drawn(counts, seed=0, noise=1.6):
    centres = np.random.default_rng(9).normal(size=(len(counts), 32))
    labels = np.arange(len(counts)).repeat(counts)
    rows = centres[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 32))
    return LabelledImages(np.float16(rows)[:, None, None], labels)


def unit(images):
    rows = np.float32(images[:, 0, 0])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def solved(kept, method="ranpac", **fields):
    classes = int(kept.labels.max()) + 1
    fields |= {"model__encoder": "any", "ranpac__width": 300, "data__task_sizes": (classes,)}
    declared = declare_method(tiny_config(method=method, **fields))
    return declared.solve(Outcome(declared.architecture, None, kept, 0, 0, classes, None))


def logits_of(solution, images):
    params, rows = solution.variables["params"], unit(images)
    if "projection" in params:
        rows = np.maximum(rows @ params["projection"]["kernel"], 0)
    return rows @ params["head"]["kernel"]


@pytest.mark.parametrize("width", [20, 200], ids=["primal", "dual"])
def test_ridge_and_its_left_out_scores_are_scikit_learns(width, monkeypatch):
    monkeypatch.setattr(ridge, "_ROWS_AT_A_TIME", 16)
    (images, labels), weights = drawn([5, 15, 30]), np.array([3, 1, 0.5])
    projection = ridge.random_projection(32, width, 0)
    rows, tested = np.maximum(unit(images) @ projection, 0), np.array([2, 40])

    def reference(kept):
        return Ridge(0.3, fit_intercept=False).fit(
            rows[kept], np.eye(3)[labels[kept]], weights[labels[kept]]
        )

    kernel, left_out = ridge.fit(unit(images), labels, projection, weights, 0.3, tested)
    np.testing.assert_allclose(kernel, reference(slice(None)).coef_.T, atol=1e-4)
    expected = [reference(np.arange(50) != place).predict(rows[[place]])[0] for place in tested]
    np.testing.assert_allclose(left_out, expected, atol=1e-4)


def test_noisier_classes_get_a_larger_penalty():
    def penalty(noise):
        images, labels = drawn([60] * 4, noise=noise).take(
            np.random.default_rng(0).permutation(240)
        )
        return ridge.best_penalty(unit(images), labels, ridge.random_projection(32, 300, 0))

    assert penalty(0.05) < 0.1 < penalty(10)


def test_simplecil_scores_the_cosine_to_each_mean_and_leaves_a_tested_image_out_of_it():
    kept = LabelledImages(np.float16([[2, 0], [0, 2], [-3, 0]])[:, None, None], np.array([0, 0, 1]))
    solution = solved(kept, "simplecil")
    kernel = solution.variables["params"]["head"]["kernel"]
    np.testing.assert_allclose(kernel / -kernel[0, 1], [[0.5**0.5, -1], [0.5**0.5, 0]], atol=1e-6)
    assert solution.left_out.labels.tolist() == [0, 0]  # a class of one image cannot be tested
    np.testing.assert_allclose(solution.left_out_logits[:, 0], 0, atol=1e-6)


@pytest.mark.parametrize("method", ["simplecil", "ranpac"])
def test_the_probabilities_are_calibrated_and_the_left_out_accuracy_is_a_fair_guess(method):
    solution, test = solved(drawn([60] * 8), method), drawn([500] * 8, seed=1)
    logits = logits_of(solution, test.images)
    accuracy = np.mean(logits.argmax(1) == test.labels)
    guess = np.mean(solution.left_out_logits.argmax(1) == solution.left_out.labels)
    assert guess == pytest.approx(accuracy, abs=0.04)
    assert (
        metrics.calibration_error(logits, test.labels)
        < 4
        < metrics.calibration_error(logits / 2, test.labels)
    )


def test_balancing_lets_one_image_be_heard_beside_a_thousand_without_robbing_them():
    kept, test = drawn([1, 1000, 1000], noise=1), drawn([300] * 3, seed=1, noise=1)

    def recalls(balanced):
        solution = solved(kept, ranpac__penalty=0.6, ranpac__balanced=balanced)
        is_right = logits_of(solution, test.images).argmax(1) == test.labels
        return is_right[:300].mean(), is_right[300:].mean()

    assert recalls(False)[0] < 0.05
    rare, common = recalls(True)
    assert rare > 0.6
    assert common > 0.95


def test_calibration_error_is_the_mean_gap_between_confidence_and_accuracy():
    logits = np.log([[0.9, 0.1]] * 2 + [[0.3, 0.7]] * 2)
    assert metrics.calibration_error(logits, np.array([0, 1, 1, 1])) == pytest.approx((40 + 30) / 2)


def test_a_small_class_is_among_the_images_left_out_of_a_large_set(monkeypatch):
    monkeypatch.setattr("aspil_jax.incremental.leave_one_out._MOST_LEFT_OUT", 10)
    assert np.bincount(solved(drawn([500, 3]), "simplecil").left_out.labels).tolist() == [7, 3]


def test_they_need_an_encoder():
    with pytest.raises(aspil_jax.InputError, match="ranpac needs a frozen encoder"):
        declare_method(tiny_config(method="ranpac"))
