import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from aspil_jax.incremental.discriminant import Scatter, discriminant


def test_it_is_scikit_learns_discriminant_with_equal_priors_however_unequal_the_classes():
    random = np.random.default_rng(0)
    labels = np.arange(3).repeat([200, 10, 30])
    features = np.float32(
        (random.normal(size=(240, 5)) + np.eye(5)[labels]) @ random.random((5, 5))
    )
    scatter = Scatter(features, labels, 3)
    kernel, bias = discriminant(scatter, scatter.means, shrinkage=0.0)
    reference = LinearDiscriminantAnalysis("lsqr", priors=np.ones(3) / 3).fit(features, labels)
    ours, theirs = np.diff(features @ kernel + bias), np.diff(reference.decision_function(features))
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=1e-2)


def test_known_means_correct_the_means_of_features_that_depend_on_them():
    random = np.random.default_rng(0)
    labels, true_means = np.arange(4).repeat(5), np.float32(random.normal(size=(4, 3)))
    known = np.float32(true_means[labels] + random.normal(size=(20, 3)))
    mixing = np.float32(random.normal(size=(3, 6)))
    scatter = Scatter(known @ mixing, labels, 4)
    corrected = scatter.means_given(Scatter(known, labels, 4), true_means, shrinkage=0.0)
    assert np.abs(scatter.means - true_means @ mixing).max() > 0.3
    np.testing.assert_allclose(corrected, true_means @ mixing, atol=1e-3)


def test_one_image_a_class_gives_the_nearest_image():
    features = np.eye(3, dtype=np.float32)
    scatter = Scatter(features, np.arange(3), 3)
    kernel, bias = discriminant(scatter, scatter.means, shrinkage=0.5)
    assert (features @ kernel + bias).argmax(1).tolist() == [0, 1, 2]
