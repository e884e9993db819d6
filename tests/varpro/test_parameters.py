"""Parameters by name, functions of them, and criteria that compare models."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import BasisWarning
from sklearn_rep.varpro import Exponentials, GaussianPeaks, L2Ball, Polynomial

pytestmark = pytest.mark.filterwarnings("error")
x = np.linspace(0, 10, 100)
X = x[:, None]
NOISE = np.random.default_rng(0).normal(0, 0.01, (100, 2))
Y = 3 * np.exp(-X / 2) + 1 + NOISE
y = Y[:, 0]


def test_params_have_the_names_and_values_of_the_summary():
    model = CRVarProRegressor(GaussianPeaks() + Exponentials())
    model.fit(X, y + np.exp(-((x - 6) ** 2)))
    rows = [line.split() for line in model.summary().splitlines()[4:10]]
    assert list(model.params_) == list(model.params_stderr_) == [row[0] for row in rows]
    assert {type(value) for value in model.params_.values()} == {float}
    assert_allclose(list(model.params_.values()), [float(r[1]) for r in rows], 1e-5)
    assert_allclose(
        list(model.params_stderr_.values()), [float(r[2]) for r in rows], 1e-2
    )


@pytest.mark.parametrize("share_theta", [True, False])
def test_params_are_arrays_where_each_target_has_its_own(share_theta):
    model = CRVarProRegressor(Exponentials(), share_theta=share_theta).fit(X, Y)
    assert list(model.params_) == ["lifetime[0]", "coef[0]", "intercept"]
    assert_array_equal(model.params_["lifetime[0]"], model.theta_[..., 0], strict=True)
    assert_array_equal(model.params_["coef[0]"], model.coef_[:, 0])
    assert_array_equal(model.params_stderr_["intercept"], model.intercept_stderr_)


def test_a_fit_without_errors_has_params_but_no_stderr():
    model = CRVarProRegressor(Exponentials())
    assert not hasattr(model, "params_")
    model.fit(X, y, validation_mask=np.arange(100) % 3 == 0)
    assert model.params_["lifetime[0]"] == pytest.approx(2, abs=0.05)
    assert model.params_stderr_ is None


@pytest.mark.parametrize("share_theta", [True, False])
@pytest.mark.parametrize(
    "f",
    [
        lambda theta, coef, intercept: torch.exp(-1 / theta[0]) * coef[0] + intercept,
        lambda theta, coef, intercept: np.sum(np.exp(-1 / theta) * coef) + intercept,
        lambda theta, coef, *, intercept: math.exp(-1 / theta[0]) * coef[0] + intercept,
    ],
    ids=["torch", "numpy", "math"],
)
def test_propagate_gives_the_error_of_the_curve_from_all_parameters(f, share_theta):
    model = CRVarProRegressor(Exponentials(), share_theta=share_theta).fit(X, Y)
    assert_allclose(model.propagate(f), np.squeeze(model.predict([[1.0]], True)), 1e-6)


def test_a_curve_that_math_refuses_spoils_no_other():
    model = CRVarProRegressor(Exponentials(), share_theta=False).fit(X, Y * [1, -1])
    values, _ = model.propagate(lambda theta, coef: math.log(coef[0]))
    assert_allclose(values, [math.log(3), np.nan], 1e-2)


def test_mean_lifetimes_refer_to_zero_wherever_the_data_start():
    both = np.exp(-X / [0.5, 4]) @ [3, 1]
    for first in (0, 8, 10, 20):
        model = CRVarProRegressor(Exponentials(2)).fit(X[first:], both[first:])
        line = next(s for s in model.summary().splitlines() if "by amplitude" in s)
        assert float(line.split()[-2]) == pytest.approx(1.375, 1e-5)
    assert "refer to x = 0" in model.summary()


def test_shared_curves_get_errors_and_intervals_from_their_own_noise():
    deviations = np.tile([0.01, 0.2], 100)
    noisy = np.random.default_rng(0).normal(3 * np.exp(-X / 2), deviations)
    model = CRVarProRegressor(Exponentials()).fit(X, noisy)
    quiet, loud = model.intercept_stderr_.reshape(-1, 2).T
    assert quiet.max() < loud.min() / 3
    assert np.std(model.intercept_[1::2] / loud) == pytest.approx(1, abs=0.15)
    widths = np.diff(model.predict_interval([[5.0]], 0.683)[0])[:, 0] / 2
    assert_allclose(widths, deviations, 0.3)


@pytest.mark.parametrize("noise", ["constant", "known", "robust"])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_differences_of_the_criteria_do_not_depend_on_the_unit_of_y(noise, n_targets):
    bumpy = (0.1 * X + 0.12 * np.exp(-(((X - 5) / 0.3) ** 2)) + NOISE)[:, :n_targets]

    def differences(unit):
        weights = np.full(100, (0.01 * unit) ** -2) if noise == "known" else None
        plain, full = (
            CRVarProRegressor(basis, noise=noise)
            .fit(X, unit * bumpy, weights)
            .statistics_
            for basis in (Polynomial(), Polynomial() + GaussianPeaks())
        )
        return [plain[name] - full[name] for name in ("aic", "bic")]

    assert_allclose(differences(1e-4), differences(1e4), 1e-4)
    assert min(differences(1)) > 50


def normalised(X, theta, cut):
    return torch.exp(-X / theta) / cut(theta)


CUTS = {
    "detach": torch.detach,
    "math": lambda theta: math.fabs(theta.detach()[0]),
    "tensor": lambda theta: torch.tensor([theta.detach()[0]]),
}


@pytest.mark.parametrize(
    ("cut", "params"),
    [
        *((cut, {}) for cut in CUTS),
        ("detach", {"share_theta": False}),
        ("detach", {"solver": "lbfgs"}),
        ("detach", {"constraint": L2Ball(9)}),
    ],
)
def test_a_partly_cut_derivative_is_named_and_gives_right_errors(cut, params):
    best, covariance = curve_fit(lambda x, t, a, b: a * np.exp(-x / t) / t + b, x, y)
    model = CRVarProRegressor(lambda X, t: normalised(X, t, CUTS[cut]), [1.0], **params)
    with pytest.warns(BasisWarning, match="derivative of basis by theta"):
        model.fit(X, y)
    assert_allclose(list(model.params_.values()), best, 1e-4)
    assert_allclose(
        list(model.params_stderr_.values()), covariance.diagonal() ** 0.5, 1e-3
    )
    expected = CRVarProRegressor(Exponentials()).fit(X, y).predict(X, True)
    assert_allclose(model.predict(X, True), expected, 1e-3)


def test_a_cut_derivative_of_an_offset_is_named():
    model = CRVarProRegressor(Exponentials(), offset=lambda X, t: t.detach() * X[:, 0])
    with pytest.warns(BasisWarning, match=r"offset by lifetime\[0\]"):
        model.set_params(theta0=[1.5]).fit(X, y + 2 * x)
    assert model.theta_[0] == pytest.approx(2, abs=0.005)


@pytest.mark.parametrize(
    ("basis", "theta0", "signal"),
    [
        (lambda X, t: (X - t).abs(), [3.0], np.abs(x - x[40])),
        (lambda X, t: torch.exp(-X.float() / t.float()), [1.0], np.exp(-x / 2)),
        (
            lambda X, t: torch.exp(-((X + 1e6 - t) ** 2)),
            [1e6 + 5],
            np.exp(-((x - 5) ** 2)),
        ),
    ],
    ids=["kink", "float32", "far centre"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_whole_derivative_that_differences_find_hard_is_trusted(
    basis, theta0, signal
):
    assert (
        CRVarProRegressor(basis, theta0).fit(X, signal + NOISE[:, 0]).score(X, signal)
        > 0.999
    )
