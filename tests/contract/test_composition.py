"""The estimators inside scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .cases import DEFAULTS, make_data, over, quick

transformers = over(DEFAULTS, lambda estimator: hasattr(estimator, "transform"))
predictors = over(DEFAULTS, lambda estimator: hasattr(estimator, "predict"))
scorers = over(DEFAULTS, lambda estimator: hasattr(estimator, "score"))


def searchable(estimator):
    """A pipeline with a score that holds `estimator`, and a grid over one setting."""
    last = [] if hasattr(estimator, "score") else [Ridge()]
    pipeline = make_pipeline(StandardScaler(), quick(estimator), *last)
    settings = {
        "learning_rate": [1e-3, 1e-2],
        "alpha": [0.1, 1.0],
        "damping": [1.0, 9.0],
    }
    own = estimator.get_params()
    name = next(key for key in own if key.split("__")[-1] in settings)
    grid = {f"{pipeline.steps[1][0]}__{name}": settings[name.split("__")[-1]]}
    return pipeline, grid


@over(DEFAULTS)
@pytest.mark.slow
def test_a_search_in_two_processes_gives_the_serial_scores(estimator):
    X, y = make_data(estimator)
    scores = [
        GridSearchCV(*searchable(estimator), cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    ]
    assert np.isfinite(scores).all()
    assert_allclose(*scores, atol=1e-4)


@over(DEFAULTS)
@pytest.mark.slow
def test_a_halving_search_scores_every_candidate(estimator):
    search = HalvingGridSearchCV(
        *searchable(estimator), cv=2, factor=2, min_resources=40, error_score="raise"
    )
    search.set_params(random_state=0).fit(*make_data(estimator, 90))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@scorers
def test_a_pipeline_scores_alike_with_routing_on(estimator):
    X, y = make_data(estimator)
    expected = searchable(estimator)[0].fit(X, y).score(X, y)
    with config_context(enable_metadata_routing=True):
        assert searchable(estimator)[0].fit(X, y).score(X, y) == expected


@transformers
def test_columns_and_unions_give_named_frames(estimator):
    X, y = make_data(estimator)
    columns = list("abcdef")
    frame = pd.DataFrame(X, np.arange(48)[::-1], columns).assign(kind=["u", "v"] * 24)
    union = FeatureUnion([("ours", quick(estimator)), ("raw", "passthrough")])
    both = ColumnTransformer(
        [("n", union, columns), ("k", OneHotEncoder(sparse_output=False), ["kind"])]
    )
    result = both.set_output(transform="pandas").fit_transform(frame, y)
    assert_array_equal(result.index, frame.index)
    assert_allclose(
        result.filter(like="n__ours__"), quick(estimator).fit_transform(X, y)
    )


@predictors
def test_pandas_output_does_not_change_predictions(estimator):
    X, y = make_data(estimator)
    expected = quick(estimator).fit(X, y)
    with config_context(transform_output="pandas"):
        model = quick(estimator).fit(X, y)
        assert_allclose(model.predict(X), expected.predict(X))
        assert model.score(X, y) == pytest.approx(expected.score(X, y))


@predictors
def test_cross_val_predict_equals_the_fits_by_hand(estimator):
    X, y = make_data(estimator)
    predicted = cross_val_predict(quick(estimator), X, y, cv=KFold(2))
    assert_allclose(
        predicted[:24], quick(estimator).fit(X[24:], y[24:]).predict(X[:24])
    )


@over(DEFAULTS, is_classifier)
def test_calibration_gives_probabilities(estimator):
    X, y = make_data(estimator)
    proba = CalibratedClassifierCV(quick(estimator), cv=2).fit(X, y).predict_proba(X)
    assert proba.shape == (48, 3)
    assert_allclose(proba.sum(axis=1), 1)


@over(DEFAULTS, is_regressor)
def test_a_transformed_target_comes_back(estimator):
    X, y = make_data(estimator)
    model = TransformedTargetRegressor(
        quick(estimator), func=np.log, inverse_func=np.exp
    )
    expected = np.exp(quick(estimator).fit(X, y).predict(X))
    assert_allclose(model.fit(X, np.exp(y)).predict(X), expected, rtol=1e-4)


@transformers
def test_a_frozen_transformer_is_not_fitted_again(estimator):
    X, y = make_data(estimator)
    model = quick(estimator).fit(*make_data(estimator, seed=1))
    frozen = make_pipeline(FrozenEstimator(model), Ridge())
    expected = cross_val_score(Ridge(), model.transform(X), y, cv=2)
    assert_allclose(cross_val_score(frozen, X, y, cv=2), expected)


@scorers
def test_a_constant_column_has_no_permutation_importance(estimator):
    X, y = make_data(estimator)
    X[:, 3] = 1
    model = quick(estimator).fit(X, y)
    result = permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert result.importances_mean[3] == 0
    assert np.abs(result.importances_mean).max() > 0
