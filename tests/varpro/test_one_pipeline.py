"""One curve, a global fit and a map are shapes of one problem."""

import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import xlogy

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import (
    ConvergenceWarning,
    IdentifiabilityWarning,
    IgnoredParameterWarning,
)
from sklearn_rep.varpro import Box, Exponentials, GaussianPeaks, Polynomial

x = np.linspace(0, 12, 60)
X = x[:, None]
COUNTS = np.random.default_rng(0).poisson(300 * np.exp(-X / [1, 2, 3]) + 5)


def decays(X, theta):
    return torch.exp(-X / theta)


def awkward_curves(n_curves, X):
    """Two decays or peaks of any widths, from far above the noise to below it."""
    rng = np.random.default_rng(0)
    terms = np.exp(-X[:, :, None] / 10 ** rng.uniform(-1.5, 2, (n_curves, 2)))
    signal = terms.sum(axis=2) * 10 ** rng.uniform(-2.5, 0, n_curves)
    return rng.normal(signal, 0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "params",
    [
        {"basis": Exponentials()},
        {"basis": Exponentials(2), "noise": "robust"},
        {"basis": GaussianPeaks(), "positive": True},
        {"basis": decays, "theta0": [[1.0, 5.0]]},
    ],
    ids=["one decay", "robust", "peak", "function"],
)
def test_a_curve_gets_the_same_verdict_and_fit_alone_and_in_a_map(params):
    Y = awkward_curves(12, np.abs(X - 5) ** 2 if "positive" in params else X)
    # With a start for each curve, none is tried again from another's fit.
    starts = {"theta0": params["theta0"] * 12} if "theta0" in params else {}
    whole = CRVarProRegressor(**params | starts, share_theta=False).fit(X, Y)
    alone = [CRVarProRegressor(**params).fit(X, y) for y in Y.T]
    assert 0 < whole.converged_.sum() < 12
    assert_array_equal([fit.converged_ for fit in alone], whole.converged_)
    for j in np.flatnonzero(whole.converged_):
        assert_allclose(whole.predict(X)[:, j], alone[j].predict(X), atol=1e-5)
        assert_allclose(whole.coef_stderr_[j], alone[j].coef_stderr_, rtol=1e-2)


@pytest.mark.parametrize("shape", ["curve", "global", "map"])
@pytest.mark.parametrize(
    "params",
    [
        {"basis": Exponentials()},
        {"basis": Exponentials(), "noise": "poisson"},
        {"basis": decays, "theta0": [1.0], "n_init": 2},
    ],
    ids=["built-in", "counts", "function"],
)
def test_verbose_changes_no_bit(params, shape, capsys):
    y = COUNTS[:, 0] if shape == "curve" else COUNTS
    model = CRVarProRegressor(**params, share_theta=shape != "map", random_state=0)
    quiet, loud = (
        {
            k: v
            for k, v in vars(model.set_params(verbose=v).fit(X, y)).items()
            if k[-1] == "_" != k[0]
        }
        for v in (0, 1)
    )
    np.testing.assert_equal(loud, quiet)
    assert ("curve" if shape == "map" else "step") in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_a_hard_curve_in_a_map_gets_the_digits_of_qr():
    """The normal equations of these columns have a condition of 1e14 and more."""

    def powers(X, theta):
        return torch.exp(-X * theta) * (X + 300) ** torch.arange(4).to(X.device)

    truth = np.array([[0.3], [0.5]])
    Y = np.exp(-X * truth.T) * (1 + X - 0.2 * X**2 + 0.02 * X**3)
    model = CRVarProRegressor(
        powers, truth * 1.01, share_theta=False, fit_intercept=False
    )
    assert_allclose(model.fit(X, Y).theta_, truth, rtol=1e-6)
    assert_allclose(model.predict(X), Y, atol=1e-8)


@pytest.mark.parametrize("share_theta", [True, False])
def test_rows_that_are_masked_throughout_are_as_dropped_rows(share_theta):
    early = np.linspace(-50, -1, 20)[:, None]
    Y = np.ma.vstack([np.ma.masked_all((20, 3)), COUNTS])
    model = CRVarProRegressor(Exponentials() + Polynomial(), share_theta=share_theta)
    expected = model.fit(X, COUNTS).coef_
    assert_array_equal(model.fit(np.vstack([early, X]), Y).coef_, expected)


def test_a_function_is_never_called_outside_its_box():
    def checked(X, theta):
        assert 0.5 <= theta <= 0.9
        return decays(X, theta)

    model = CRVarProRegressor(checked, [0.6], constraint=Box(0.5, 0.9))
    assert model.fit(X, COUNTS[:, 1]).theta_ == 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["gauss-newton", "lbfgs"])
def test_counts_under_a_ridge_minimise_the_penalised_deviance(solver):
    y = COUNTS[:, 1]

    def loss(p):
        fitted = p[1] * np.exp(-x / p[0]) + p[2]
        return (fitted - xlogy(y, fitted)).sum() + 0.005 * p[1] ** 2 / 2

    best = minimize(loss, [2, 300, 5], method="Nelder-Mead", tol=1e-10).x
    model = CRVarProRegressor(
        decays, [1.0], alpha=0.005, noise="poisson", solver=solver
    )
    model.fit(X, y)
    assert_allclose(np.r_[model.theta_, model.coef_, model.intercept_], best, rtol=1e-3)


def test_a_fault_of_the_data_and_one_of_the_search_have_their_own_classes():
    noise = np.random.default_rng(0).normal(size=60)
    with pytest.warns(IdentifiabilityWarning, match="no more than a constant"):
        model = CRVarProRegressor(GaussianPeaks()).fit(X, noise)
    assert not model.converged_ and np.isnan(model.coef_stderr_).all()
    with pytest.warns(ConvergenceWarning, match="max_iter=1 ") as caught:
        CRVarProRegressor(decays, [0.3], max_iter=1).fit(X, COUNTS[:, 2])
    assert [warning.category for warning in caught] == [ConvergenceWarning]


@pytest.mark.parametrize(
    ("mode", "unused"),
    [
        ({"basis": Exponentials()}, {"n_hidden": 3}),
        ({"n_hidden": 2, "alpha": 1.0}, {"noise": "known"}),
    ],
)
def test_a_parameter_without_effect_is_named(mode, unused):
    model, y = CRVarProRegressor(**mode, random_state=0), COUNTS[:, 0]
    with warnings.catch_warnings(action="error"):
        expected = model.fit(X, y).predict(X)
    with pytest.warns(IgnoredParameterWarning, match=f"{next(iter(unused))} has no"):
        assert_array_equal(model.set_params(**unused).fit(X, y).predict(X), expected)
