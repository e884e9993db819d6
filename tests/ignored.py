"""Checks that a parameter is named in a warning exactly when it has no effect."""

import warnings

import numpy as np
from sklearn.base import clone

from sklearn_rep.exceptions import IgnoredParameterWarning


def fit_and_listen(model, X, y):
    """Return a fit's outputs, and what it says of ignored parameters."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    said = [str(w.message) for w in caught if w.category is IgnoredParameterWarning]
    return np.hstack([model.transform(X), model.predict_proba(X)]), said


def assert_ignored(model, params, X, y=None):
    """Each parameter is named once, and together they change no bit of the result."""
    expected, said = fit_and_listen(clone(model), X, y)
    assert not said
    actual, said = fit_and_listen(clone(model).set_params(**params), X, y)
    for name in params:
        assert sum(name in message.split(" no effect")[0] for message in said) == 1
    np.testing.assert_array_equal(actual, expected)


def assert_used(model, params, X, y=None):
    """Each parameter changes the result, and none is named."""
    before, _ = fit_and_listen(clone(model), X, y)
    for name, value in params.items():
        after, said = fit_and_listen(clone(model).set_params(**{name: value}), X, y)
        assert not said
        assert not np.array_equal(after, before), name
