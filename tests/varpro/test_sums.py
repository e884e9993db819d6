"""Sums of bases, Voigt peaks, pulse trains, and starts on awkward x."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import voigt_profile
from scipy.stats import exponnorm, norm
from sklearn.base import clone

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Polynomial,
    Sinusoids,
    VoigtPeaks,
)
from sklearn_rep.varpro._bases._mixture import Mixture

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
x = np.linspace(0, 20, 200)
X = x[:, None]
TIMES = np.linspace(0.03, 4.5, 150)
IRF = TIMES, norm.pdf(TIMES, 2, 0.3) + 0.01


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(
    ("basis", "theta"),
    [
        (Exponentials(2, growth=True), [1, -9]),
        (Exponentials(2, period=7.3), [1, 9]),
        (Exponentials(2, IRF), [0.005, 3]),
        (Exponentials(2, IRF, shift=True, period=9), [0.5, 8, 0.1]),
        (Exponentials(2, "gaussian", period=11), [0.5, 8, 2, 0.3]),
        (VoigtPeaks(2), [5, 9, 0.5, 0.02, 0.1, 2]),
        (
            GaussianPeaks() + Polynomial(2) + LorentzianPeaks() + Sinusoids(2),
            [5, 1, 9, 2, 0.1, 0.4],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_written_out_derivatives_are_those_of_autograd(basis, theta):
    theta = tensor(theta)
    coef = torch.linspace(1, 2, basis(tensor(X), theta).shape[1], dtype=torch.float64)
    expected = torch.autograd.functional.jacobian(
        lambda t: basis(tensor(X), t) @ coef, theta, vectorize=True
    )
    with torch.no_grad():
        found = Mixture(basis._parts)(tensor(x), theta)[1](coef[None])[0]
    assert_allclose(found.T, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("sigma", "gamma"), [(1, 0), (1, 1e-3), (0.5, 2), (1e-5, 1)])
def test_voigt_columns_are_scipys_profile(sigma, gamma):
    found = VoigtPeaks()(tensor(X), tensor([7, sigma, gamma]))[:, 0]
    assert_allclose(found, voigt_profile(x - 7, sigma, gamma), rtol=1e-9, atol=1e-12)


@pytest.mark.usefixtures("each_linear_solve")
def test_a_voigt_peak_may_be_purely_lorentzian_or_gaussian():
    y = 3 * voigt_profile(x - 5, 0, 0.5) + 2 * voigt_profile(x - 14, 0.7, 0)
    assert_allclose(CRVarProRegressor(VoigtPeaks(2)).fit(X, y).coef_, [3, 2], rtol=1e-4)


@pytest.mark.parametrize(
    "irf", [None, "gaussian", IRF], ids=["none", "gaussian", "measured"]
)
def test_a_period_adds_the_tails_of_earlier_pulses(irf):
    theta = tensor([8.0, 2, 0.3][: 3 if irf == "gaussian" else 1])
    points = tensor(X[X < 9.5][:, None])
    pulses = sum(Exponentials(irf=irf)(points + 10 * k, theta) for k in range(30))
    for later in (0, 30):
        train = Exponentials(irf=irf, period=10)(points + later + 1e-12, theta)
        assert_allclose(train, pulses, rtol=1e-6)
    model = CRVarProRegressor(Exponentials(irf=irf, period=10), fit_intercept=False)
    found = model.fit(points, pulses[:, 0]).theta_
    assert_allclose(found["lifetime"] if irf == "gaussian" else found, 8, rtol=1e-4)


@pytest.mark.parametrize("share_theta", [True, False])
def test_a_shift_of_the_response_is_fitted(share_theta):
    Y = 3 * exponnorm.pdf(X, 3 / 0.3, 2.15, 0.3) * [1, 2]
    basis = Exponentials(irf=(TIMES, norm.pdf(TIMES, 2, 0.3)), shift=True)
    theta = CRVarProRegressor(basis, share_theta=share_theta).fit(X, Y).theta_
    assert_allclose(theta["shift"], 0.15, rtol=1e-3)
    assert_allclose(theta["lifetime"], 3, rtol=1e-3)
    assert theta["shift"].shape == (() if share_theta else (2,))


def test_growth_and_decay_are_fitted_together():
    model = CRVarProRegressor(Exponentials(2, growth=True))
    assert_allclose(model.fit(X, np.exp(x / 7) + 9 * np.exp(-x)).theta_, [-7, 1])


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.usefixtures("each_linear_solve")
@pytest.mark.parametrize("params", [{}, {"share_theta": False}], ids=str)
def test_a_sum_names_its_blocks_and_finds_its_start(offset, params):
    basis = GaussianPeaks() + Exponentials() + (LorentzianPeaks() + Polynomial(1))
    y = (
        np.exp(-((x - 6) ** 2) / 2)
        + 3 * np.exp(-x / 2)
        + 2 / (1 + 4 * (x - 15) ** 2)
        - x / 20
    )
    model = CRVarProRegressor(basis, positive=True, **params).fit(X + offset, y)
    expected = {
        "center_0": 6 + offset,
        "width_0": 1,
        "lifetime": 2,
        "center_2": 15 + offset,
        "width_2": 0.5,
    }
    assert list(model.theta_) == list(expected)
    assert_allclose(
        np.hstack(list(model.theta_.values())), list(expected.values()), 1e-5
    )
    assert_allclose(model.coef_, [1, 3, 2, -0.5], 1e-5)
    assert_allclose(model.predict(X[50:60] + offset), y[50:60], atol=1e-6)
    assert (
        repr(clone(model).basis)
        == "GaussianPeaks() + Exponentials() + LorentzianPeaks() + Polynomial()"
    )
    assert vars(basis.parts[3]) == {"degree": 1}


def test_a_polynomial_alone_is_least_squares():
    y = np.random.default_rng(0).normal(size=200)
    model = CRVarProRegressor(Polynomial(3)).fit(X + 1e6, y)
    assert_allclose(
        model.predict(X + 1e6), np.polyval(np.polyfit(x, y, 3), x), atol=1e-8
    )


def test_given_centres_choose_the_peaks():
    y = np.exp(-((X - [3, 10, 17]) ** 2) / 0.5) @ [1, 1.2, 1]
    model = CRVarProRegressor(
        GaussianPeaks(2), {"center": [3.2, 16.9]}, fit_intercept=False
    ).fit(X, y)
    assert_allclose(model.theta_["center"], [3, 17], atol=1e-3)


@pytest.mark.parametrize("heights", [[1, 3], [3, 1]])
@pytest.mark.parametrize("share_theta", [True, False])
def test_each_peak_is_found_within_its_own_box(heights, share_theta):
    y = np.exp(-(((X - [4, 14]) / 2) ** 2)) @ heights
    boxes = {"center": Box([0, 10], [10, 20])}
    model = CRVarProRegressor(
        GaussianPeaks(2) + Polynomial(), constraint=boxes, share_theta=share_theta
    )
    assert_allclose(model.fit(X, y).theta_["center"], [4, 14], atol=1e-6)


def sampling(kind):
    rng = np.random.default_rng(0)
    even = np.linspace(0, 10, 100)
    return {
        "replicated": even.repeat(20) + rng.normal(0, 1e-6, 2000),
        "jittered": even.repeat(3) + rng.normal(0, 1e-3, 300),
        "clustered": (
            np.sort(rng.uniform(0, 10, 30))[:, None] + np.arange(8) / 200
        ).ravel(),
        "gapped": np.append(even, 200 + even),
        "one far": np.append(even, 1e7),
        "long": np.linspace(0, 10, 30_000),
    }[kind]


@pytest.mark.filterwarnings("ignore:.*The basis gets them as they are")
@pytest.mark.parametrize(
    "kind", ["replicated", "jittered", "clustered", "gapped", "one far", "long"]
)
@pytest.mark.parametrize(
    ("basis", "theta"),
    [
        (Sinusoids(), [1.3]),
        (GaussianPeaks(), [6.0, 0.5]),
        (Exponentials(2), [0.5, 3.0]),
    ],
    ids=["tone", "peak", "decays"],
)
def test_a_start_is_found_however_x_is_spaced(kind, basis, theta):
    X = sampling(kind)[:, None]
    y = basis(tensor(X), tensor(theta)).sum(1).numpy()
    y += np.random.default_rng(1).normal(0, 0.002, len(y))
    found = CRVarProRegressor(basis).fit(X, y).theta_
    found = np.hstack(list(found.values())) if isinstance(found, dict) else found
    assert_allclose(found, theta, rtol=0.05)


def test_a_high_tone_is_found_in_a_long_recording():
    t = np.arange(50_000)[:, None] / 44_100
    model = CRVarProRegressor(Sinusoids()).fit(t, np.sin(2 * np.pi * 18_000 * t[:, 0]))
    assert_allclose(model.theta_, 18_000)


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (Exponentials(shift=True), "needs a measured irf"),
        (Exponentials(period=0), "period must be"),
        (Exponentials(growth="no"), "True or False"),
        (Exponentials(period=3, growth=True), "cannot be combined with"),
        (Exponentials(irf=IRF, period=2), "one pulse only"),
        (Sinusoids() + Polynomial(0), "degree"),
    ],
)
def test_misuse_is_named(basis, message):
    with pytest.raises(ValueError, match=message):
        CRVarProRegressor(basis).fit(X, x)
