"""A notebook can list and show any estimator, fitted or not."""

import numpy as np
from sklearn.utils import estimator_html_repr

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Exponentials

from .cases import fit, make_data, over_routes


def assert_is_shown(model):
    assert "fit" in dir(model)
    assert type(model).__name__ in estimator_html_repr(model)


@over_routes()
def test_an_estimator_is_shown_before_and_after_its_fit(estimator):
    assert_is_shown(estimator)
    assert_is_shown(fit(estimator, *make_data(estimator)))


def test_a_fitted_curve_is_shown():
    x = np.linspace(0, 9, 50)
    assert_is_shown(CRVarProRegressor(Exponentials()).fit(x, np.exp(-x)))
