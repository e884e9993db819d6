"""The search for a start: broad and many peaks, uneven samples, bursts and bounds."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.varpro import starts as random_problems
from benchmarks.varpro.starts import SHAPES
from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import IdentifiabilityWarning
from sklearn_rep.varpro import Box, Exponentials, GaussianPeaks, Sinusoids, VoigtPeaks

pytestmark = pytest.mark.filterwarnings("error")
gaussian = SHAPES[GaussianPeaks]


def tone(t, frequency, noise, seed=0):
    return np.random.default_rng(seed).normal(
        np.sin(2 * np.pi * frequency * t + 1), noise
    )


@pytest.mark.parametrize("kind", SHAPES)
def test_broad_peaks_and_dips_are_found_up_to_and_beyond_the_edge(kind):
    X = np.linspace(1, 2, 100)[:, None]
    centers = np.array([1.2, 1.82, 1.17, 1.5, 0.95, 2.05])
    widths = np.array([0.35, 0.75, 0.85, 0.6, 0.2, 0.1])
    own = [0.7 * widths, 0.4 * widths] if kind is VoigtPeaks else [widths]
    Y = SHAPES[kind](X, centers, *own) * [1, 1, -1, -1, 1, -1]
    Y = np.random.default_rng(0).normal(Y + 0.1, 1e-6)
    model = CRVarProRegressor(kind(), share_theta=False).fit(X, Y)
    assert_allclose(model.params_["center[0]"], centers, atol=2e-3)
    alone = CRVarProRegressor(kind()).fit(X, Y[:, 1])
    assert alone.params_["center[0]"] == pytest.approx(centers[1], abs=2e-3)


@pytest.mark.parametrize("frequency", [0.4, 1.3, 3.7])
def test_uneven_samples_are_searched_above_their_mean_rate(frequency):
    nights = np.arange(22)[:, None] + np.random.default_rng(3).uniform(
        0.3, 0.62, (22, 2)
    )
    t = nights.ravel()
    model = CRVarProRegressor(Sinusoids()).fit(t[:, None], tone(t, frequency, 0.05))
    assert model.theta_[0] == pytest.approx(frequency, abs=0.005)


@pytest.mark.parametrize("jitter", [0, 1e-4, 0.01])
def test_an_alias_that_fits_no_better_is_not_chosen(jitter):
    t = np.random.default_rng(0).normal(np.arange(100), jitter)
    model = CRVarProRegressor(Sinusoids()).fit(t[:, None], tone(t, 0.3, 0.3, 1))
    assert model.theta_[0] == pytest.approx(0.3, abs=0.005)


def test_the_cycles_between_far_bursts_are_counted():
    t = (np.array([[0], [3011.3], [7400.9]]) + np.linspace(0, 3, 40)).ravel()
    model = CRVarProRegressor(Sinusoids()).fit(t[:, None], tone(t, 1.002, 0.02))
    assert model.theta_[0] == pytest.approx(1.002, abs=1e-6)


@pytest.mark.parametrize("share_theta", [True, False])
def test_a_count_of_cycles_that_the_bursts_leave_open_is_reported(share_theta):
    t = (np.array([[0], [3000]]) + np.linspace(0, 3, 40)).ravel()
    X, y = t[:, None], tone(t, 1.002, 0.1)
    model = CRVarProRegressor(Sinusoids(), share_theta=share_theta)
    with pytest.warns(IdentifiabilityWarning, match=r"not determine frequency\[0\]"):
        assert not model.fit(X, y).converged_
    assert model.set_params(constraint=Box(1.0019, 1.0021)).fit(X, y).converged_


@pytest.mark.parametrize("n_rows", [400, 4000])
def test_a_weak_peak_is_found_inside_its_bounds(n_rows):
    X = np.linspace(0, 10, n_rows)[:, None]
    y = gaussian(X, np.array([1, 2.5, 4, 5.5, 8]), 0.03) @ [3, 3, 3, 3, 2]
    boxes = {"center": Box(7, 9), "width": Box(0.01, 0.1)}
    model = CRVarProRegressor(GaussianPeaks(), constraint=boxes, noise="known")
    model.fit(X, y, np.full(n_rows, 100))
    assert model.params_["center[0]"] == pytest.approx(8, abs=1e-3)


def test_tones_and_decays_are_found_inside_their_bounds():
    x = np.linspace(0, 10, 200)
    X = x[:, None]
    above_nyquist = CRVarProRegressor(Sinusoids(), constraint=Box(21, 29))
    assert_allclose(above_nyquist.fit(X, tone(x, 24.3, 0)).theta_, [24.3])
    weak = CRVarProRegressor(Sinusoids(2), constraint=Box([1, 6], [2, 8]))
    weak.fit(X, np.sin(2 * np.pi * X * [1.4, 7.1, 3, 4]) @ [2, 2, 3, 3])
    assert_allclose(weak.theta_, [1.4, 7.1], atol=0.02)
    apart = CRVarProRegressor(Exponentials(2), constraint=Box([0.01, 50], [0.1, 500]))
    assert_allclose(apart.fit(X, np.exp(-X / [0.03, 100]).sum(1)).theta_, [0.03, 100])


@pytest.mark.slow
def test_thirty_peaks_are_all_found():
    X, y, centers = random_problems.spectrum(30, 0)
    model = CRVarProRegressor(GaussianPeaks(30)).fit(X, y)
    assert_allclose(model.theta_["center"], centers, atol=0.05)


@pytest.mark.parametrize("share_theta", [True, False])
@pytest.mark.parametrize(
    "params",
    [
        {"basis": GaussianPeaks(1000)},
        {"basis": Sinusoids(201)},
        {"basis": lambda X, theta: X * theta.sum(), "theta0": np.ones(500)},
    ],
    ids=["peaks", "tones", "function"],
)
def test_more_parameters_than_points_are_refused(params, share_theta):
    X = np.linspace(0, 1, 200)[:, None]
    with pytest.raises(ValueError, match="parameters"):
        CRVarProRegressor(**params, share_theta=share_theta).fit(X, X * [1, 2])


@pytest.mark.slow
def test_random_problems_reach_the_fit_from_the_truth_and_cover_it():
    warnings.simplefilter("ignore")  # components may overlap fully
    counts = dict.fromkeys(random_problems.KINDS, 20) | {"Sinusoids, bursts": 8}
    outcomes = [
        random_problems.outcome(k, s) for k, n in counts.items() for s in range(n)
    ]
    shares = random_problems.summarised(outcomes)
    assert shares["reach"] >= 0.99
    assert shares["wrong, converged"] == 0
    assert shares["converged"] > 0.9
    assert 0.93 <= shares["covered"] <= 0.97
