"""Kinds of noise, weights by cell, statistics, propagation, and fits to distrust."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares
from scipy.special import xlogy
from scipy.stats import exponnorm, norm
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Exponentials, GaussianPeaks, Polynomial

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
x = np.linspace(0, 10, 120)
X = x[:, None]
SIGMA = np.linspace(0.01, 0.05, 120)
TRUE = [4, 0.7, 2, 0.3]
SOLVERS = pytest.mark.usefixtures("each_linear_solve")


def peak(x, center, width, height, background):
    return height * np.exp(-(((x - center) / width) ** 2) / 2) + background


y = RNG.normal(peak(x, *TRUE), 2 * SIGMA)


@SOLVERS
@pytest.mark.parametrize("noise", ["constant", "known"])
def test_errors_statistics_and_an_area_follow_from_curve_fit(noise):
    best, covariance = curve_fit(peak, x, y, TRUE, SIGMA, noise == "known", xtol=1e-12)
    model = CRVarProRegressor(GaussianPeaks(), noise=noise).fit(X, y, SIGMA**-2)
    errors = np.hstack(
        [*model.theta_stderr_.values(), model.coef_stderr_, model.intercept_stderr_]
    )
    assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-4)
    chi2 = np.square((y - peak(x, *best)) / SIGMA).sum()
    misfit = chi2 if noise == "known" else 120 * np.log(chi2 / 120)
    expected = {"chi2": chi2, "reduced_chi2": chi2 / 116, "deviance": chi2, "dof": 116}
    expected |= {"aic": misfit + 8, "bic": misfit + 4 * np.log(120)}
    assert model.statistics_ == pytest.approx(expected)
    assert model.converged_ is True
    assert model.history_["loss"][-1] == pytest.approx(chi2 / 2)

    root = np.sqrt(2 * np.pi)
    slope = root * np.array([0, best[2], best[1], 0])
    area = model.propagate(lambda theta, coef: root * theta["width"][0] * coef[0])
    assert_allclose(
        area, [root * best[1] * best[2], np.sqrt(slope @ covariance @ slope)], 1e-4
    )
    lines = dict(line.split(maxsplit=1) for line in model.summary().splitlines())
    assert_allclose(np.array(lines["area[0]"].split(), float), area, rtol=5e-3)


@SOLVERS
def test_counts_give_the_deviance_and_its_criteria():
    counts = RNG.poisson(20 * peak(x, *TRUE))
    model = CRVarProRegressor(GaussianPeaks(), noise="poisson").fit(X, counts)
    fitted = model.predict(X)
    deviance = 2 * (xlogy(counts, counts / fitted) - counts + fitted).sum()
    found = [model.statistics_[name] for name in ("deviance", "aic", "chi2")]
    assert model.history_["loss"][-1] == pytest.approx(found[2] / 2)
    assert_allclose(
        found, [deviance, deviance + 8, ((counts - fitted) ** 2 / fitted).sum()], 1e-4
    )
    assert (
        f"deviance {deviance:.6g}" in model.summary() and "loss" not in model.summary()
    )


@SOLVERS
@pytest.mark.parametrize("params", [{}, {"share_theta": False}], ids=str)
@pytest.mark.parametrize("n_targets", [1, 2])
def test_spikes_do_not_move_a_robust_fit(params, n_targets):
    Y = RNG.normal(peak(X, *TRUE), 0.02, (120, n_targets))
    spikes = np.isin(np.arange(120), [0, 40, 41, 90])
    clean = CRVarProRegressor(GaussianPeaks(), **params).fit(X[~spikes], Y[~spikes])
    model = CRVarProRegressor(GaussianPeaks(), noise="robust", **params)
    model.fit(X, Y + 30 * spikes[:, None])
    assert_allclose(model.coef_, clean.coef_, rtol=1e-3)
    assert_allclose(model.coef_stderr_, clean.coef_stderr_, rtol=0.03)
    assert np.all(model.statistics_["dof"] == clean.statistics_["dof"])


def test_the_default_basis_takes_robust_noise():
    X, y = make_friedman1(200, 5, noise=0.1, random_state=0)
    spiked = y[:150] + 30 * (np.arange(150) % 25 == 0)
    plain, robust = (
        CRVarProRegressor(noise=noise, alpha=0.01, random_state=0).fit(X[:150], spiked)
        for noise in ("constant", "robust")
    )
    assert robust.score(X[150:], y[150:]) > plain.score(X[150:], y[150:]) + 0.1
    assert robust.statistics_ is None


def test_a_weight_for_each_cell_gives_the_joint_fit_and_its_score():
    weights = RNG.uniform(0, 4, (120, 2)) * (RNG.random((120, 2)) > 0.1)
    Y = RNG.normal(np.exp(-X / 2) * [1, 3], 0.05) + 1e6 * (weights == 0)

    def residual(p):
        return (np.sqrt(weights) * (p[1:] * np.exp(-X / p[0]) - Y)).ravel()

    joint = least_squares(residual, [2, 1, 3], xtol=1e-14, ftol=1e-14)
    model = CRVarProRegressor(Exponentials(), fit_intercept=False, noise="known")
    model.fit(X, Y, weights)
    assert_allclose(np.r_[model.theta_, model.coef_[:, 0]], joint.x, 1e-6)
    covariance = np.linalg.inv(joint.jac.T @ joint.jac)
    slopes = np.array([[joint.x[1], joint.x[0], 0], [joint.x[2], 0, joint.x[0]]])
    _, stderr = model.propagate(lambda theta, coef: theta[0] * coef[0])
    assert_allclose(stderr**2, (slopes @ covariance @ slopes.T).diagonal(), 1e-4)
    columns = zip(Y.T, model.predict(X).T, weights.T, strict=True)
    expected = np.mean([r2_score(a, b, sample_weight=w) for a, b, w in columns])
    assert model.score(X, Y, weights) == pytest.approx(expected)
    for wrong, message in ((weights[:, :1], "shape of y"), (-weights, "Negative")):
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y, wrong)


def test_propagate_names_what_it_cannot_do():
    model = CRVarProRegressor(GaussianPeaks()).fit(X, y)
    with pytest.raises(ValueError, match="real numbers"):
        model.propagate(lambda theta, coef: "area")
    with pytest.raises(KeyError, match="centre"):
        model.propagate(lambda theta, coef: theta["centre"])
    with pytest.raises(ValueError, match="propagate needs standard errors"):
        CRVarProRegressor(n_hidden=1, alpha=1.0).fit(X, y).propagate(lambda t, c: c)
    model = CRVarProRegressor(lambda X, t: torch.exp(-X * t[0]), [1.0, 1.0])
    with pytest.warns(ConvergenceWarning, match="not identified"):
        model.fit(X, np.exp(-x) + SIGMA)
    assert np.isnan(model.propagate(lambda theta, coef: theta)[1]).tolist() == [
        False,
        True,
    ]


TIMES = np.linspace(0, 4, 100)
IRF = TIMES, norm.pdf(TIMES, 2, 0.3)
NOISE = np.random.default_rng(1).normal(0, 0.002, 120)
DOUBTFUL = {
    "growth": (np.exp(x / 5), "growth=True", Exponentials(), Exponentials(growth=True)),
    "slope": (
        np.exp(-x) + x**1.05 / 9,
        "add Polynomial",
        Exponentials(2),
        Exponentials() + Polynomial(1),
    ),
    "misplaced": (
        3 * exponnorm.pdf(x, 3 / 0.3, 2.05, 0.3),
        "shift=True",
        Exponentials(2, IRF, shift=False),
        Exponentials(1, IRF, shift=True),
    ),
}


@pytest.mark.parametrize("share_theta", [True, False])
@pytest.mark.parametrize(
    ("y", "remedy", "wrong", "right"), DOUBTFUL.values(), ids=DOUBTFUL
)
def test_a_warning_names_a_remedy_that_works(y, remedy, wrong, right, share_theta):
    model = CRVarProRegressor(wrong, share_theta=share_theta)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, y + NOISE)
    assert any(remedy in str(warning.message) for warning in caught)
    assert model.set_params(basis=right).fit(X, y + NOISE).converged_
    assert model.score(X, y) > 0.999


def test_components_that_cancel_are_named():
    model = CRVarProRegressor(Exponentials(2))
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, (1 + x) * np.exp(-x / 2) + NOISE)
    assert any("columns [0, 1]" in str(w.message) for w in caught)
    assert not model.converged_


def test_a_users_parameter_that_runs_off_is_named():
    model = CRVarProRegressor(lambda X, b: 1 / (1 + b * X), [1.0], fit_intercept=False)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X + 1, (x + 1) ** -1.3)
    assert any("theta[0] ran off" in str(w.message) for w in caught)
