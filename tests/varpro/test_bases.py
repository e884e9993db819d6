import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.integrate import quad, trapezoid
from scipy.stats import exponnorm, norm

from benchmarks.varpro._curves import BASES
from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Sinusoids,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
x = np.linspace(0, 20, 200)
X = x[:, None]


def convolved(lifetimes, center=2.0, width=0.3):
    return lifetimes * exponnorm.pdf(X, lifetimes / width, center, width)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e3, 1e9)])
@pytest.mark.parametrize(
    ("basis", "y", "expected"),
    [
        (Exponentials(2), np.exp(-x / 5) + 3 * np.exp(-x), lambda s, c: [s, 5 * s]),
        (
            GaussianPeaks(2),
            2 * np.exp(-((x - 11) ** 2) / 8) + np.exp(-((x - 8) ** 2) / 2),
            lambda s, c: [c + 8 * s, c + 11 * s, s, 2 * s],
        ),
        (
            LorentzianPeaks(2),
            2 / (4 + (x - 15) ** 2) - 1 / (1 + (x - 4) ** 2),
            lambda s, c: [c + 4 * s, c + 15 * s, s, 2 * s],
        ),
        (
            Sinusoids(2),
            2 * np.sin(2 * np.pi * 3.1 * x) + np.cos(2 * np.pi * 0.4 * x + 1),
            lambda s, c: [0.4 / s, 3.1 / s],
        ),
    ],
    ids=[kind.__name__ for kind in BASES],
)
def test_finds_its_start_and_orders_components_in_any_units(
    basis, y, expected, scale, shift
):
    model = CRVarProRegressor(basis).fit(shift + scale * X, y + 0.5)
    theta = model.theta_
    flat = np.concatenate(list(theta.values())) if isinstance(theta, dict) else theta
    assert_allclose(flat, expected(scale, shift), rtol=1e-7)
    assert_allclose(model.predict(shift + scale * X[50:]), y[50:] + 0.5, atol=1e-7)


def test_components_are_sorted_with_their_coefficients_unless_bounds_differ():
    y = np.exp(-x / 5) + 3 * np.exp(-x)
    model = CRVarProRegressor(Exponentials(2), [4.0, 0.5]).fit(X, y)
    assert_allclose([model.theta_, model.coef_], [[1, 5], [3, 1]])
    model.set_params(constraint=Box([3, 0.1], [9, 2])).fit(X, y)
    assert_allclose([model.theta_, model.coef_], [[5, 1], [1, 3]])


def test_amplitudes_refer_to_zero_when_the_data_start_near_it():
    for start, origin in ((0.5, 0.0), (1e6, 1e6)):
        y = 3 * np.exp(-(x + start - origin) / 2)
        model = CRVarProRegressor(Exponentials()).fit(X + start, y)
        assert model.origin_ == origin
        assert_allclose(model.coef_, [3])


def test_measured_response_matches_quadrature():
    times, values = (
        np.array([1.0, 1.2, 1.9, 2.0, 3.5]),
        np.array([0.2, 1.0, 3.0, -0.1, 0.5]),
    )
    points, lifetime = [0.0, 1.0, 1.5, 2.0, 3.0, 7.0], 0.8

    def integral(at):
        def integrand(t):
            return np.interp(t, times, values) * np.exp((t - at) / lifetime)

        return quad(integrand, 1.0, np.clip(at, 1.0, 3.5), points=times)[0]

    arguments = (
        torch.tensor(a, dtype=torch.float64) for a in (np.c_[points], [lifetime])
    )
    actual = Exponentials(1, irf=(times, values))(*arguments)[:, 0]
    assert_allclose(
        actual * trapezoid(values, times), list(map(integral, points)), atol=1e-10
    )


def test_fits_lifetimes_under_a_measured_response():
    times = np.linspace(0, 4, 300)
    basis = Exponentials(2, irf=(times, 50 * norm.pdf(times, 2.0, 0.3)))
    model = CRVarProRegressor(basis).fit(X, convolved(np.array([0.4, 3.0])) @ [2, 1])
    assert_allclose([model.theta_, model.coef_], [[0.4, 3], [2, 1]], rtol=1e-3)


@pytest.mark.parametrize(("center", "width"), [(2.0, 0.3), (0.7, 0.1), (8.0, 1.0)])
def test_fits_a_gaussian_response(center, width):
    y = convolved(np.array([0.8, 4.0]), center, width) @ [2, 1] + 0.1
    theta = CRVarProRegressor(Exponentials(2, irf="gaussian")).fit(X, y).theta_
    assert_allclose(np.hstack(list(theta.values())), [0.8, 4, center, width], rtol=1e-6)


def test_many_curves_find_a_start_together():
    rng = np.random.default_rng(0)
    Y = rng.normal(np.exp(-X / [0.5, 2, 8]) @ rng.random((3, 500)), 0.002)
    for positive in (False, True):
        model = CRVarProRegressor(Exponentials(3), positive=positive).fit(X, Y)
        assert_allclose(model.theta_, [0.5, 2, 8], rtol=0.01)


@pytest.mark.parametrize(
    ("basis", "theta0", "data", "message"),
    [
        (Exponentials(0), None, X, "positive integer"),
        (Exponentials(2), [1.0], X, "theta0 for Exponentials"),
        (Exponentials(1), [-1.0], X, "not finite at the start"),
        (Exponentials(1, irf="box"), None, X, "irf must be"),
        (Exponentials(1, irf=([1, 0], [1, 1])), None, X, "rising times"),
        (GaussianPeaks(), {"centre": [1.0]}, X, "theta0 for GaussianPeaks"),
        (Sinusoids(), None, np.c_[x, x], "one column"),
        (Sinusoids(), None, 0 * X, "one value of x"),
    ],
)
def test_misuse_is_named(basis, theta0, data, message):
    with pytest.raises(ValueError, match=message):
        CRVarProRegressor(basis, theta0).fit(data, x)
