"""Degenerate shapes and scales give finite, usable results."""

import traceback

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier, is_regressor

from .cases import ANY_WIDTH, DEFAULTS, assert_same, fit, make_data, outputs, over

AWKWARD = {
    "constant column": lambda X, y: (np.c_[X, np.full(len(X), 0.1)], y),
    "repeated column": lambda X, y: (np.c_[X, X[:, 0]], y),
    "duplicate rows": lambda X, y: (np.tile(X[:6], (8, 1)), np.tile(y[:6], 8)),
    "large": lambda X, y: (X * 1e6, y),
    "small": lambda X, y: (X * 1e-6, y),
    "offset": lambda X, y: (X + 1e6, y),
    "one feature": lambda X, y: (X[:, :1], y),
    "wide": lambda X, y: (np.c_[X, np.sin(X @ np.arange(1800).reshape(6, -1))], y),
    "class of two": lambda X, y: (X, np.where(np.arange(len(y)) < 2, 7, y)),
}


def fit_any_width(estimator, X, y):
    if getattr(estimator, "n_features_to_select", None) and X.shape[1] == 1:
        estimator = clone(estimator).set_params(n_features_to_select=1)
    return fit(estimator, X, y)


def assert_usable(results, n_rows):
    for values in results.values():
        assert len(values) == n_rows
        assert np.isfinite(values).all()


@over(DEFAULTS | {n: e for n, e in ANY_WIDTH.items() if "encoder=" in n})
def test_awkward_data_gives_finite_varied_output(estimator, subtests):
    for name, spoil in AWKWARD.items():
        with subtests.test(name):
            X, y = spoil(*make_data(estimator))
            model = fit_any_width(estimator, X, y)
            results = outputs(model, X)
            assert_usable(results, len(X))
            scores = next(v for v in results.values() if v.dtype.kind == "f")
            assert np.ptp(scores, axis=0).max() > 0


@over(DEFAULTS, lambda estimator: hasattr(estimator, "predict"))
@pytest.mark.parametrize(
    ("scale", "offset"), [(2.0**20, 0), (2.0**-20, 0), (1, 2.0**20)]
)
def test_predictions_do_not_depend_on_the_units_of_x(estimator, scale, offset):
    if hasattr(estimator, "estimator"):
        pytest.skip("the wrapped estimator sees the user's units")
    X, y = make_data(estimator)
    X += np.random.default_rng(0).random(X.shape)  # no ties for rounding to break
    moved = X * scale + offset
    expected = {"predict": fit(estimator, X, y).predict(X)}
    assert_same({"predict": fit(estimator, moved, y).predict(moved)}, expected, 1e-3)


@over(DEFAULTS | {n: e for n, e in ANY_WIDTH.items() if "encoder=" in n})
@settings(max_examples=12)
@given(
    n_rows=st.integers(1, 40),
    n_features=st.integers(1, 12),
    dtype=st.sampled_from([np.float64, np.float32]),
    exponent=st.integers(-12, 12),
    n_distinct=st.sampled_from([1, 2, 40]),
)
def test_a_fit_is_finite_or_refused_by_us(
    estimator, n_rows, n_features, dtype, exponent, n_distinct
):
    X, y = make_data(estimator, n_rows, n_features)
    X = (X[np.arange(n_rows) % n_distinct] * 10.0**exponent).astype(dtype)
    try:
        model = fit_any_width(estimator, X, y)
    except ValueError as error:
        # Refusing is right only for too little data, and never from inside a library.
        raised_in = traceback.extract_tb(error.__traceback__)[-1].filename
        assert "sklearn" in raised_in, error
        needs_variety = is_classifier(estimator) or is_regressor(estimator)
        assert n_rows < 12 or (n_distinct < 40 and needs_variety), error
    else:
        assert_usable(outputs(model, X), n_rows)
