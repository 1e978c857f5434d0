import pickle
import shutil

import numpy as np
import pytest
from lessons import MONDAY, ON_FEATURES, TUESDAY, as_arrays, unseen
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks, get_tags
from tiny_vit import write_encoder

import aspil_jax


@pytest.fixture
def estimator(tmp_path):
    return aspil_jax.IncrementalClassifier(write_encoder(tmp_path / "vit"), overrides=ON_FEATURES)


def test_a_pickle_learns_on_and_answers_as_learn_does(estimator, two_calls, tmp_path, capsys):
    with pytest.raises(NotFittedError):
        clone(estimator).predict([])
    capsys.readouterr()
    images, names = as_arrays(unseen(MONDAY | TUESDAY))
    first = estimator.fit(*as_arrays(TUESDAY)).predict(images)
    shutil.rmtree(tmp_path / "vit")
    copy = pickle.loads(pickle.dumps(estimator)).partial_fit(*as_arrays(MONDAY))
    model = aspil_jax.load(two_calls)
    assert copy.classes_.tolist() == sorted(model.class_names)
    expected = model.predict_proba(images)[:, np.argsort(model.class_names)]
    np.testing.assert_allclose(copy.predict_proba(images), expected, atol=1e-4)
    assert copy.score(images, names) > 0.8
    assert (estimator.predict(images) == first).all()
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("two_calls")  # whose compiled functions it shares
def test_numbers_stay_numbers_in_their_own_order(estimator):
    images, labels = as_arrays({2: (0, range(20)), 10: (1, range(20))})
    assert cross_val_score(estimator, images, labels, cv=2).min() > 0.9
    estimator.partial_fit(images, labels, classes=[1, 2, 10])
    assert estimator.predict(images[[0, -1]]).tolist() == [2, 10]
    assert estimator.predict_proba(images[-1:]).round().tolist() == [[0, 0, 1]]
    for wrong in (["a"] * 40, np.linspace(0, 1, 40), [np.nan] * 40, None):
        with pytest.raises(aspil_jax.InputError, match="labels"):
            estimator.partial_fit(images, wrong)


@pytest.mark.usefixtures("two_calls")
def test_fitting_writes_no_file(estimator, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(empty))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    monkeypatch.chdir(empty)
    estimator.fit(*as_arrays(MONDAY)).partial_fit(*as_arrays(TUESDAY))
    moved = estimator.partial_fit(*as_arrays({"zero": MONDAY["=1+1"]}))
    assert moved.predict(as_arrays(MONDAY)[0][:1]).tolist() == ["zero"]
    assert not list(empty.iterdir())


class OnRows(aspil_jax.IncrementalClassifier):
    """Paints each row of numbers as an image, since scikit-learn's checks give only tables."""

    def fit(self, X, y):  # noqa: N803
        return super().fit(self._painted(X), y)

    def partial_fit(self, X, y, classes=None):  # noqa: N803
        return super().partial_fit(self._painted(X), y, classes)

    def predict_proba(self, X):  # noqa: N803
        return super().predict_proba(self._painted(X))

    def _painted(self, rows):
        return [np.resize(np.asarray(row, float).view(np.uint8), (8, 8, 3)) for row in rows]


@pytest.mark.usefixtures("two_calls")
@pytest.mark.parametrize(
    "check",
    [
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_fit_score_takes_y",
        "check_estimators_overwrite_params",
        "check_dont_overwrite_parameters",
        "check_estimators_fit_returns_self",
        "check_readonly_memmap_input",
        "check_estimators_unfitted",
        "check_positive_only_tag_during_fit",
    ],
)
def test_it_passes_scikit_learns_checks_on_images(estimator, check):
    assert not get_tags(estimator).input_tags.two_d_array
    getattr(estimator_checks, check)("OnRows", OnRows(**estimator.get_params()))


def test_a_wrong_type_is_an_input_error(workdir):
    images = as_arrays(MONDAY)
    for call in (
        lambda: aspil_jax.load(3),
        lambda: aspil_jax.load(workdir, "1"),
        lambda: aspil_jax.learn(workdir, *images, config=3),
        lambda: aspil_jax.learn(workdir, *images, overrides=["a"]),
        lambda: aspil_jax.learn(workdir, *images, encoder=3),
        lambda: aspil_jax.forget(workdir, None),
        lambda: aspil_jax.prune(workdir, "all"),
        lambda: aspil_jax.load(workdir).export(None),
    ):
        with pytest.raises(aspil_jax.InputError):
            call()


def test_learn_takes_a_configs_name(estimator, tmp_path):
    options = {"config": "cifar100_pretrained.py", "overrides": ON_FEATURES}
    aspil_jax.learn(tmp_path / "m", *as_arrays(MONDAY), encoder=estimator.encoder, **options)
    assert '"balanced": false' in (tmp_path / "m/config.json").read_text()
