"""Checks that a parameter is named in a warning exactly when it has no effect."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone

from sklearn_rep.exceptions import IgnoredParameterWarning

# For a test that tries several modes with one set of parameters.
shares_settings = pytest.mark.filterwarnings(
    "ignore::sklearn_rep.exceptions.IgnoredParameterWarning"
)


def fit_and_listen(model, X, y, **metadata):
    """Return a fit's outputs, and what it says of ignored parameters."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, **metadata)
    said = [str(w.message) for w in caught if w.category is IgnoredParameterWarning]
    methods = ("transform", "predict", "predict_proba")
    outputs = [getattr(model, name)(X) for name in methods if hasattr(model, name)]
    return np.column_stack(outputs), said


def assert_ignored(model, params, X, y=None, **metadata):
    """Each parameter is named once, and together they change no bit of the result."""
    expected, said = fit_and_listen(clone(model), X, y, **metadata)
    assert not said
    changed = clone(model).set_params(**params)
    actual, said = fit_and_listen(changed, X, y, **metadata)
    for name in (path.rpartition("__")[2] for path in params):
        assert sum(name in message.split(" no effect")[0] for message in said) == 1
    np.testing.assert_array_equal(actual, expected)


def assert_used(model, params, X, y=None):
    """Each parameter changes the result, and none is named."""
    before, _ = fit_and_listen(clone(model), X, y)
    for name, value in params.items():
        after, said = fit_and_listen(clone(model).set_params(**{name: value}), X, y)
        assert not said
        assert not np.array_equal(after, before), name
