"""A measured response that may be out of place."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import exponnorm, norm

from benchmarks.varpro.maps import each
from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Box, Exponentials, Polynomial

pytestmark = pytest.mark.filterwarnings("error")
X = np.linspace(0, 8, 160)[:, None]
TIMES = np.linspace(0.9, 2.1, 60)
IRF = TIMES, norm.pdf(TIMES, 1.5, 0.12)


def counts(shifts, lifetimes=(0.5,), peak=1e4):
    centers = 1.5 + np.atleast_1d(shifts)
    decays = sum(t * exponnorm.pdf(X, t / 0.12, centers, 0.12) for t in lifetimes)
    return np.random.default_rng(0).poisson(peak * (decays + 1e-3))


@pytest.mark.parametrize("lifetimes", [[0.5], [0.3, 2]], ids=["one", "two"])
def test_each_curve_gets_the_shift_that_it_asks_for(lifetimes):
    shifts = [0, -0.04, 0.04, 0.7]
    Y, basis = counts(shifts, lifetimes), Exponentials(len(lifetimes), IRF)
    model = each(basis, noise="poisson").fit(X, Y)
    assert_allclose(model.params_["shift"], shifts, atol=0.003)
    assert model.params_["shift"][0] == 0
    assert np.isnan(model.params_stderr_["shift"]).tolist() == [True] + 3 * [False]
    assert (np.abs(model.theta_ - lifetimes) < 4 * model.theta_stderr_).all()
    alone = CRVarProRegressor(basis, noise="poisson").fit(X, Y[:, 1])
    assert alone.params_ == pytest.approx(
        {k: v[1] for k, v in model.params_.items()}, 1e-3
    )


@pytest.mark.parametrize("params", [{}, {"theta0": [1.0], "constraint": Box(0.1, 9)}])
def test_a_chosen_shift_is_the_fitted_one_and_stays_out_of_theta(params):
    y = counts(0.04)[:, 0]
    auto = CRVarProRegressor(Exponentials(1, IRF), noise="poisson", **params).fit(X, y)
    asked = CRVarProRegressor(Exponentials(1, IRF, shift=True), noise="poisson").fit(
        X, y
    )
    auto = pickle.loads(pickle.dumps(auto))
    assert_allclose(auto.theta_, asked.theta_["lifetime"], 1e-6)
    assert_allclose(auto.theta_covariance_, asked.theta_covariance_[:1, :1], 1e-4)
    assert auto.params_ == pytest.approx(asked.params_, 1e-5)
    assert auto.params_stderr_ == pytest.approx(asked.params_stderr_, 1e-4)
    assert auto.statistics_ == pytest.approx(asked.statistics_)
    assert_allclose(auto.predict(X, True), asked.predict(X, True), 1e-4)
    assert_allclose(auto.transform(X), asked.transform(X), atol=1e-6)
    assert_allclose(
        auto.propagate(lambda theta, coef, shift: theta[0] + shift),
        asked.propagate(lambda theta, coef: theta["lifetime"][0] + theta["shift"]),
        1e-4,
    )


@pytest.mark.parametrize("solver", ["gauss-newton", "lbfgs"])
def test_a_shift_is_shared_and_found_in_a_sum(solver):
    basis = Exponentials(1, IRF) + Polynomial()
    model = CRVarProRegressor(basis, noise="poisson", solver=solver)
    model.fit(X, counts([0.04, 0.04]))
    assert list(model.theta_) == ["lifetime"]
    assert model.params_["shift"] == pytest.approx(0.04, abs=0.002)


def test_dim_pixels_together_show_a_shift_that_few_show_alone():
    Y = counts(np.full(100, 0.04), peak=15)
    model = each(Exponentials(1, IRF), noise="poisson", fit_intercept=False).fit(X, Y)
    assert np.median(model.params_["shift"]) == pytest.approx(0.04, abs=0.01)


def test_data_that_start_after_the_pulse_keep_the_response_in_place():
    y, late = counts(0.04)[50:, 0], X[50:]
    fits = [
        CRVarProRegressor(Exponentials(1, IRF, shift=shift), noise="poisson").fit(
            late, y
        )
        for shift in ("auto", True, False)
    ]
    assert_array_equal([fit.params_["shift"] for fit in fits[:2]], 0)
    assert "shift" not in fits[2].params_
    assert_allclose([fit.params_["lifetime[0]"] for fit in fits], 0.5, atol=0.015)


def test_an_unknown_kind_of_shift_is_refused():
    with pytest.raises(ValueError, match="'auto', True or False"):
        CRVarProRegressor(Exponentials(1, IRF, shift="yes")).fit(X, counts(0))
