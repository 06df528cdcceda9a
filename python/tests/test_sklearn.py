"""The estimators among scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from conftest import TINY
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dhgp import DHGPClassifier, DHGPRegressor


def expected_failures(estimator):
    failures = {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows give other Monte Carlo draws than weights do",
    }
    if isinstance(estimator, DHGPRegressor):
        failures["check_regressors_train"] = "it takes `alpha` for a penalty, and so tempers the likelihood to 0.01"
    return failures


@parametrize_with_checks(
    [DHGPRegressor(**TINY, local="no"), DHGPClassifier(**TINY)],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_is_cross_validated_in_other_processes(raw):
    X, y = raw[0][["dose"]], raw[1]
    pipeline = make_pipeline(StandardScaler(), DHGPRegressor(**TINY, transform="none"))
    scores = cross_val_score(pipeline, X, y, cv=2, n_jobs=2)
    assert np.array_equal(scores, cross_val_score(pipeline, X, y, cv=2)) and scores.min() > 0.6
    assert not hasattr(pipeline, "transform") and clone(pipeline)[-1].get_params()["transform"] == "none"


def test_partial_dependence_is_the_true_curve(raw, model):
    found = partial_dependence(model, raw[0][:40], ["dose"], grid_resolution=5)
    assert np.ptp(found["average"][0] - 3 * np.sin(found["grid_values"][0])) < 0.15


def test_a_pickled_model_predicts_the_same_bits(raw, model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict_frame(raw[0]).equals(model.predict_frame(raw[0]))
    assert copy.summary() == model.summary()


def test_weights_count_and_a_weight_of_zero_drops_its_row():
    X = np.tile(np.linspace(0, 1, 20), 3)[:, None]
    y = X[:, 0] + np.repeat([0, 1, 50], 20)
    with pytest.warns(UserWarning, match="20 of 60 rows have the weight 0"):
        fitted = DHGPRegressor(**TINY | {"draws": 100}, plain=True).fit(X, y, sample_weight=np.repeat([9, 1, 0], 20))
    assert fitted.predict([[0.5]])[0] == pytest.approx(0.6, abs=0.1)
