"""SimpleCIL's and RanPAC's solutions, on features whose classes are Gaussian."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from tiny import output_of, python, tiny_config

import aspil_jax
from aspil_jax.data.images import LabelledImages, unit_rows
from aspil_jax.heads import ridge
from aspil_jax.heads.distinct import Distinct
from aspil_jax.heads.familiarity import familiarity_of
from aspil_jax.heads.head import HeadSettings, solved, with_penalty
from aspil_jax.incremental import metrics
from aspil_jax.learners.closed_form import calibrated
from aspil_jax.methods import declare_method

SIMPLECIL, RANPAC, BALANCED = HeadSettings(), HeadSettings(300), HeadSettings(300, 0.6, True)


def drawn(counts, seed=0, noise=1.6):
    centres = np.random.default_rng(9).normal(size=(len(counts), 32))
    centres *= 32**0.5 / np.linalg.norm(centres, axis=1, keepdims=True)
    labels = np.arange(len(counts)).repeat(counts)
    rows = centres[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 32))
    return LabelledImages(np.float16(rows)[:, None, None], labels)


def fitted(settings, kept):
    return calibrated(with_penalty(settings, Distinct.of(kept)), kept, None, "test", None)


def logits_of(solution, images):
    return solution.logit_scale * solution.head.scores(unit_rows(images))


@pytest.mark.parametrize("width", [20, 200], ids=["primal", "dual"])
def test_ridge_and_its_left_out_scores_are_scikit_learns(width, monkeypatch):
    monkeypatch.setattr(ridge, "_ROWS_AT_A_TIME", 16)
    monkeypatch.setattr(ridge, "_ROWS_IN_A_SOLVE", 3)
    images, weights = Distinct.of(drawn([5, 15, 30])), np.array([3, 1, 0.5])
    projection, labels = ridge.random_projection(32, width, 0), images.labels
    rows = np.maximum(unit_rows(images.features) @ projection, 0)

    def reference(kept):
        return Ridge(0.3, fit_intercept=False).fit(
            rows[kept], np.eye(3)[labels[kept]], weights[labels[kept]]
        )

    found, groups = ridge.fitted(images, weights, projection, 0.3), [[2], [7, 9, 40, 41], [0, 1]]
    np.testing.assert_allclose(found.kernel, reference(slice(None)).coef_.T, atol=1e-4)
    expected = [reference(np.delete(np.arange(50), one)).predict(rows[one]) for one in groups]
    left_out = ridge.left_out_scores(found, images, 3, weights, list(map(np.array, groups)))
    np.testing.assert_allclose(left_out, np.concatenate(expected), atol=1e-4)


@pytest.mark.parametrize("settings", [HeadSettings(40, 0.6, True), HeadSettings(40, 0.6)])
def test_an_update_equals_a_whole_solution_and_does_none(settings, monkeypatch):
    before = drawn([30, 31, 32, 33, 34])
    basis = solved(settings, Distinct.of(before)).basis
    # One class gains, one loses, one goes, one comes, and one only has another number.
    after = before.joined(drawn([3, 0, 0, 0, 0, 33], seed=1)).take(np.arange(196) != 40)
    after = after._replace(labels=np.array([0, 1, -1, 4, 3, 2])[after.labels]).of_classes(0, 5)
    whole = solved(settings, images := Distinct.of(after), None, 100)
    monkeypatch.setattr(ridge, "fitted", None)
    update = solved(settings, images, basis, 100)
    np.testing.assert_allclose(update.head.kernel, whole.head.kernel, atol=1e-4)
    np.testing.assert_allclose(update.left_out.scores, whole.left_out.scores, atol=1e-4)


def test_two_classes_that_hold_the_same_image_get_the_exact_solution():
    kept = drawn([1, 1, 40])
    kept.images[1] = kept.images[0]
    head, images = solved(HeadSettings(20, 0.6), Distinct.of(kept)).head, unit_rows(kept.images)
    rows = np.maximum(images @ head.projection, 0)
    exact = Ridge(0.6, fit_intercept=False).fit(rows, np.eye(3)[kept.labels])
    np.testing.assert_allclose(head.kernel, exact.coef_.T, atol=1e-4)


def test_noisier_classes_get_a_larger_penalty():
    def penalty(noise):
        return with_penalty(RANPAC, Distinct.of(drawn([60] * 4, noise=noise))).penalty

    assert penalty(0.05) < 0.1 < penalty(10)


def test_simplecil_scores_the_cosine_to_each_mean_and_leaves_a_tested_image_out_of_it():
    kept = LabelledImages(np.float16([[2, 0], [0, 2], [-3, 0]])[:, None, None], np.array([0, 0, 1]))
    head, _, _, left_out = fitted(SIMPLECIL, kept)
    np.testing.assert_allclose(head.kernel, [[0.5**0.5, -1], [0.5**0.5, 0]], atol=1e-6)
    assert left_out.labels.tolist() == [0, 0]  # a class of one image cannot be tested
    np.testing.assert_allclose(left_out.logits[:, 0], 0, atol=1e-6)


@pytest.mark.parametrize("settings", [SIMPLECIL, RANPAC])
def test_the_probabilities_are_calibrated_and_the_left_out_accuracy_is_a_fair_guess(settings):
    solution, test = fitted(settings, drawn([60] * 8)), drawn([500] * 8, seed=1)
    logits = logits_of(solution, test.images)
    accuracy = 100 * np.mean(logits.argmax(1) == test.labels)
    assert solution.answered.scores([8]).accuracy == pytest.approx(accuracy, abs=4)
    assert (
        metrics.calibration_error(logits, test.labels)
        < 4
        < metrics.calibration_error(logits / 2, test.labels)
    )


def test_balancing_lets_one_image_be_heard_beside_a_thousand_without_robbing_them():
    kept, test = drawn([1, 1000, 1000], noise=1), drawn([300] * 3, seed=1, noise=1)

    def recalls(is_balanced):
        solution = fitted(BALANCED._replace(is_balanced=is_balanced), kept)
        is_right = logits_of(solution, test.images).argmax(1) == test.labels
        return is_right[:300].mean(), is_right[300:].mean()

    assert recalls(False)[0] < 0.05
    rare, common = recalls(True)
    assert rare > 0.6
    assert common > 0.95


@pytest.mark.parametrize("small", [1, 3])
@pytest.mark.parametrize("validated", [0, 10])
def test_small_and_large_classes_are_rejected_alike(small, validated):
    test, shares = drawn([400] * 9, seed=99, noise=0.8), []
    for seed in range(8):
        kept = drawn([small] * 8 + [300], seed, noise=0.8)
        validation = drawn([validated] * 9, seed + 50, noise=0.8)
        familiarity, sample = familiarity_of(Distinct.of(kept), validation, np.ones(9 * validated))
        is_rejected = familiarity.of(unit_rows(test.images)) < sample.quantile(0.05)
        shares.append([is_rejected[:3200].mean(), is_rejected[3200:].mean()])
    assert np.mean(shares, 0) == pytest.approx([0.05, 0.05], abs=0.035)


@pytest.mark.parametrize("is_balanced", [False, True])
def test_the_logistic_weight_adds_that_share_of_a_logistic_regression(is_balanced):
    kept, test = drawn([10, 20, 60]), drawn([5] * 3, seed=1)
    plain = BALANCED._replace(is_balanced=is_balanced)
    without, with_it = (
        solved(plain._replace(logistic_weight=weight), Distinct.of(kept)).head.scores(
            unit_rows(test.images)
        )
        for weight in (0.0, 0.5)
    )
    weights = "balanced" if is_balanced else None
    peer = LogisticRegression(C=10, fit_intercept=False, class_weight=weights, tol=1e-8)
    peer.fit(unit_rows(kept.images), kept.labels)
    expected = peer.decision_function(unit_rows(test.images))
    np.testing.assert_allclose(with_it - without, 0.5 * expected, atol=0.01)


def test_the_logistic_regression_is_not_tested_on_images_that_it_has_seen():
    noise = Distinct.of(drawn([12] * 2, noise=1000))
    head, _, (places, scores) = solved(BALANCED._replace(logistic_weight=9.0), noise, None, 24)
    assert np.mean(head.scores(unit_rows(noise.features)).argmax(1) == noise.labels) > 0.95
    assert np.mean(scores.argmax(1) == noise.labels[places]) < 0.7


def test_a_small_look_alike_class_without_validation_images_is_not_rejected():
    random = np.random.default_rng(0)
    centres = random.normal(size=(4, 256)) + 4 * random.normal(size=256)

    def photos(counts):
        labels = np.arange(4).repeat(counts)
        rows = random.normal(centres[labels], 1.5)
        return LabelledImages(np.float16(rows)[:, None, None], labels)

    kept, validation = Distinct.of(photos([200, 200, 3, 3])), photos([80, 80, 0, 0])
    familiarity, sample = familiarity_of(kept, validation, np.ones(160))
    of_small = familiarity.of(unit_rows(photos([0, 0, 200, 200]).images))
    assert np.mean(of_small < sample.quantile(0.05)) < 0.15


def test_look_alikes_are_told_from_taught_classes_better_than_by_the_cosine():
    def photos(seed):
        """Classes differ in a few features, and the scene moves the others further."""
        images, labels = drawn([40] * 12, seed, noise=0.3)
        scenes = np.random.default_rng(seed + 1).normal(4, 5, (len(labels), 1, 1, 6))
        return LabelledImages(np.float16(np.concatenate([images, scenes], 3)), labels)

    kept, test = photos(0).of_classes(0, 6), photos(9)
    familiarity, _ = familiarity_of(Distinct.of(kept), kept.take(np.s_[:0]), np.zeros(0))
    rows, is_taught = unit_rows(test.images), test.labels < 6
    by_cosine = roc_auc_score(is_taught, fitted(SIMPLECIL, kept).head.scores(rows).max(1))
    assert roc_auc_score(is_taught, familiarity.of(rows)) > by_cosine + 0.1


@pytest.mark.slow
def test_a_head_needs_neither_jax_nor_flax():
    code = "import sys, aspil_jax.heads.familiarity; print({'jax', 'flax'} & sys.modules.keys())"
    assert output_of(python("-c", code)) == "set()\n"


def test_calibration_error_is_the_mean_gap_between_confidence_and_accuracy():
    logits = np.log([[0.9, 0.1]] * 2 + [[0.3, 0.7]] * 2)
    assert metrics.calibration_error(logits, np.array([0, 1, 1, 1])) == pytest.approx((40 + 30) / 2)


def test_a_small_class_is_among_the_images_left_out_of_a_large_set():
    images = Distinct.of(drawn([500, 3]))
    tested = solved(SIMPLECIL, images, None, 10).left_out.places
    assert np.bincount(images.labels[tested]).tolist() == [7, 3]


def test_they_need_an_encoder():
    with pytest.raises(aspil_jax.InputError, match="ranpac needs a frozen encoder"):
        declare_method(tiny_config(method="ranpac"))
