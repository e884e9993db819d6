"""Degenerate shapes and scales give finite, usable results."""

import dis
import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import check_array

from sklearn_rep import DDCLClusterer, KernelVICRegEmbedder
from sklearn_rep._core import nearest_centre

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
# The refusals that we leave to scikit-learn, by the function that raises them. Each
# must name its cause and our estimator: an error about an inner array names none.
DELEGATED = {
    "sklearn.utils.validation.check_array": (
        r"Found array with 1 sample\(s\) .* minimum of 2 is required by {name}\."
    ),
}


def is_deliberate(error, estimator):
    """Whether an error comes from a `raise` of ours, or from a delegated check."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    module = frame.f_globals["__name__"]
    if module.partition(".")[0] == "sklearn_rep":
        # A compiled function has no frame, so its errors also end in one of ours.
        return dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    pattern = DELEGATED.get(f"{module}.{frame.f_code.co_name}")
    name = type(estimator).__name__
    return bool(pattern and re.fullmatch(pattern.format(name=name), str(error)))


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
@example(n_rows=1, n_features=3, dtype=np.float64, exponent=0, n_distinct=1)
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
        assert is_deliberate(error, estimator), error
        needs_variety = is_classifier(estimator) or is_regressor(estimator)
        assert n_rows < 12 or (n_distinct < 40 and needs_variety), error
    else:
        assert_usable(outputs(model, X), n_rows)


ROW = np.ones((1, 3))
ERRORS = {
    "ours": (lambda: DDCLClusterer().fit(ROW), True),
    "delegated": (lambda: KernelVICRegEmbedder().fit(ROW), True),
    "inner array": (lambda: check_array(ROW, ensure_min_samples=2), False),
    "other cause": (lambda: KernelVICRegEmbedder().fit(np.ones((5, 0))), False),
    "numpy in our frame": (lambda: nearest_centre(ROW, np.ones((2, 4))), False),
}


@pytest.mark.parametrize(("call", "expected"), ERRORS.values(), ids=list(ERRORS))
def test_only_deliberate_errors_count_as_refusals(call, expected):
    with pytest.raises(ValueError) as caught:
        call()
    assert is_deliberate(caught.value, KernelVICRegEmbedder()) == expected
