"""Components that only noise supports, or that the data do not determine."""

import numpy as np
import pytest
import torch

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import IdentifiabilityWarning
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Polynomial,
    Sinusoids,
    VoigtPeaks,
)

pytestmark = pytest.mark.filterwarnings("error")
X = np.linspace(0, 10, 100)[:, None]
NOISE = np.random.default_rng(0).normal(0, 0.02, (100, 200))
PEAK = np.exp(-(((X - 4) / 0.5) ** 2) / 2)


def two_peaks(X, theta):
    return torch.exp(-(((X - theta[:2]) / theta[2:]) ** 2) / 2)


SPARE = {
    "peak": ({"basis": GaussianPeaks(2)}, PEAK),
    "decay": ({"basis": Exponentials(2)}, np.exp(-X / 2)),
    "tone": ({"basis": Sinusoids(2)}, np.sin(5 * X)),
    "on a slope": ({"basis": LorentzianPeaks() + Polynomial()}, X),
    "on a decay": ({"basis": Exponentials() + Sinusoids()}, np.exp(-X)),
    "function": ({"basis": two_peaks, "theta0": [4, 8, 0.5, 0.5]}, PEAK),
}


@pytest.mark.parametrize("shape", ["curve", "global", "map"])
@pytest.mark.parametrize(("params", "signal"), SPARE.values(), ids=SPARE)
def test_a_spare_component_has_not_converged(params, signal, shape):
    Y = signal + NOISE[:, :3] * [1, 0.2, 3]
    model = CRVarProRegressor(**params, share_theta=shape != "map", max_iter=40)
    with pytest.warns(IdentifiabilityWarning):
        model.fit(X, Y[:, 0] if shape == "curve" else Y)
    assert not np.any(model.converged_)
    assert "not converged: " in model.summary()


def test_the_summary_names_the_component_that_is_noise():
    model = CRVarProRegressor(two_peaks, [4, 8, 0.5, 0.5])
    with pytest.warns(IdentifiabilityWarning):
        text = " ".join(model.fit(X, PEAK[:, 0] + NOISE[:, 0]).summary().split())
    assert "The component of theta[1], theta[3] explains no more than noise" in text
    y = PEAK[:, 0] + 0.1 * np.roll(PEAK[:, 0], 40) + NOISE[:, 0]
    assert "not converged" not in model.fit(X, y).summary()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GaussianPeaks, VoigtPeaks, Sinusoids, Exponentials])
def test_noise_on_a_slope_seldom_passes_for_a_component(kind):
    model = CRVarProRegressor(kind() + Polynomial(), share_theta=False)
    with pytest.warns(IdentifiabilityWarning):
        assert model.fit(X, X + NOISE).converged_.mean() <= 0.02


def test_a_weak_but_real_peak_has_converged():
    Y = 9 * 0.02 * PEAK / np.linalg.norm(PEAK) + NOISE[:, :10]
    model = CRVarProRegressor(GaussianPeaks(), share_theta=False).fit(X, Y)
    assert model.converged_.all()


def test_many_curves_together_show_a_peak_that_none_shows_alone():
    Y = 2.5 * 0.02 * PEAK / np.linalg.norm(PEAK) + NOISE
    assert CRVarProRegressor(GaussianPeaks()).fit(X, Y).converged_


def test_a_held_component_may_be_absent():
    held = Box([0.1, 0.3], [9, 0.3])
    model = CRVarProRegressor(Exponentials(2), constraint=held)
    assert model.fit(X, np.exp(-X[:, 0] / 2) + NOISE[:, 0]).converged_


@pytest.mark.parametrize("kind", [GaussianPeaks, LorentzianPeaks, VoigtPeaks])
def test_one_spike_does_not_determine_a_peak(kind):
    y = NOISE[:, 1] + (np.arange(100) == 50)
    with pytest.warns(IdentifiabilityWarning):
        assert not CRVarProRegressor(kind()).fit(X, y).converged_
