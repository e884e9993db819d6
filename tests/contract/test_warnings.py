"""A warning has a class to filter it by, and points at the user's line."""

import inspect
import re
import warnings
from pathlib import Path

import pytest
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_rep as rep
from sklearn_rep import exceptions

from .cases import DEFAULTS, make_data, metadata, over, quick


def places(category, function, *args, **kwargs):
    """Call a function; return how far from that call its warnings point, in lines."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        line = inspect.currentframe().f_lineno + 1
        function(*args, **kwargs)
    return {(w.filename, w.lineno - line) for w in caught if w.category is category}


HERE = {(__file__, 0)}


def with_coded_target(estimator):
    X, y = make_data(estimator)
    y[3] = -9999
    return X, y


@over(DEFAULTS, is_regressor)
def test_a_warning_points_at_the_call_of_fit_or_of_a_pipeline(estimator):
    X, y = with_coded_target(estimator)
    for model in (
        quick(estimator),
        make_pipeline(FunctionTransformer(), quick(estimator)),
    ):
        assert places(exceptions.DataWarning, model.fit, X, y) == HERE


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_a_warning_points_past_the_wrappers_of_a_transformer(method):
    model = quick(rep.KernelVICRegEmbedder(channels_last=True))
    category = exceptions.IgnoredParameterWarning
    assert places(category, getattr(model, method), make_data(model)[0]) == HERE


@pytest.mark.parametrize(
    ("category", "params"),
    [
        (exceptions.ConvergenceWarning, {"learning_rate": 10}),
        (exceptions.IgnoredParameterWarning, {"channels_last": True}),
        (exceptions.NuisanceWarning, {"sigma": "D4"}),
    ],
)
def test_a_warning_from_deep_in_a_search_points_at_its_call(category, params):
    model = quick(rep.PMHRobustRegressor(), **params)
    search = GridSearchCV(model, {"strength": [1.0]}, cv=2)
    assert places(category, search.fit, *make_data(model)) == HERE


@over(DEFAULTS)
def test_a_default_names_no_parameter_as_ignored(estimator):
    X, y = make_data(estimator, 24)
    fit, known = clone(estimator).fit, metadata(estimator, len(X))
    assert not places(exceptions.IgnoredParameterWarning, fit, X, y, **known)


def test_the_package_warns_only_through_its_own_function():
    root = Path(rep.__file__).parent
    callers = {
        path.relative_to(root).as_posix()
        for path in root.rglob("*.py")
        if re.search(r"warnings\.warn\(|from warnings import", path.read_text())
    }
    assert callers == {"_core/_warnings.py"}
