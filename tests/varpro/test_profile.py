"""Profile intervals against lmfit, and against fits with the parameter fixed."""

import lmfit
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2, t
from sklearn.base import clone

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import IdentifiabilityWarning
from sklearn_rep.varpro import Box, Exponentials, GaussianPeaks, Polynomial, Tie, Trend
from sklearn_rep.varpro._result._profile import crossing

pytestmark = pytest.mark.filterwarnings("error")
x = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.05, (60, 3))
Y = 3 * np.exp(-x[:, None] / [1.8, 2, 2.2]) + 1 + NOISE
y = Y[:, 0]


def test_lopsided_intervals_are_lmfits():
    curve = 3 * np.exp(-x / 0.8) + 2 * np.exp(-x / 4) + NOISE[:, 0]
    model = CRVarProRegressor(Exponentials(2), fit_intercept=False).fit(x, curve)
    peer = lmfit.Minimizer(
        lambda p: p["a"] * np.exp(-x / p["s"]) + p["b"] * np.exp(-x / p["t"]) - curve,
        lmfit.create_params(s=0.8, t=4, a=3, b=2),
    )
    expected = lmfit.conf_interval(peer, peer.leastsq(), sigmas=[0.99])
    found = model.confidence_interval(x, curve, level=0.99)
    assert list(found) == list(model.params_)
    for ours, (low, best, high) in zip(found.values(), expected.values(), strict=True):
        assert_allclose(
            np.subtract(ours, best[1]), [low[1] - best[1], high[1] - best[1]], 2e-3
        )
    low, high = np.subtract(found["lifetime[1]"], model.theta_[1])
    assert high > -1.2 * low


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"noise": "poisson"}, "lifetime[0]"),
        ({"noise": "poisson"}, "intercept"),
        ({"noise": "known", "positive": True}, "coef[0]"),
        ({"tied": {"intercept": Tie("coef[0]", 1 / 3)}}, "coef[0]"),
        (
            {"share_theta": ["lifetime"], "fixed": {"intercept": [30, 31, 29]}},
            "lifetime[0]",
        ),
        ({"share_theta": ["intercept"], "noise": "poisson"}, "intercept"),
    ],
    ids=str,
)
def test_a_fit_held_at_an_end_is_just_significantly_worse(params, name):
    counts = np.random.default_rng(0).poisson(
        30 * Y if "share_theta" in params else 30 * y
    )
    weights = np.full(60, 0.02) if params.get("noise") == "known" else None
    model = CRVarProRegressor(Exponentials(), **params).fit(x, counts, weights)
    best, dof = model.statistics_["deviance"], model.statistics_["dof"]
    rise = chi2.ppf(0.9, 1) if "noise" in params else t.ppf(0.95, dof) ** 2 * best / dof
    low, high = model.confidence_interval(x, counts, weights, level=0.9, names=name)[
        name
    ]
    assert low < model.params_[name] < high
    for end in (low, high):
        held = clone(model).set_params(fixed=params.get("fixed", {}) | {name: end})
        worse = np.sum(held.fit(x, counts, weights).statistics_["deviance"])
        assert worse - best == pytest.approx(rise, 1e-3)


@pytest.mark.parametrize(
    "params",
    [{}, {"tied": {"coef": Trend([0, 1, 2])}}, {"share_theta": ["coef"]}],
    ids=str,
)
def test_a_linear_model_has_the_intervals_of_its_errors(params):
    basis = Polynomial(2) + Exponentials()
    model = CRVarProRegressor(basis, fixed={"lifetime": 2}, noise="known", **params)
    found = model.fit(x, Y, weights := np.full(60, 400.0)).confidence_interval(
        x, Y, weights
    )
    assert ("coef[0]" in found, "intercept" in found) == ("tied" not in params, True)
    for name, ends in found.items():
        half = 1.959964 * model.params_stderr_[name]
        assert_allclose(np.subtract(ends, model.params_[name]), [-half, half], 1e-4)


def test_each_curve_of_a_map_has_the_interval_of_its_own_fit():
    model = CRVarProRegressor(Exponentials(), share_theta=False).fit(x, Y)
    found = model.confidence_interval(x, Y)
    alone = clone(model).set_params(share_theta=True).fit(x, Y[:, 2])
    for name, ends in alone.confidence_interval(x, Y[:, 2]).items():
        assert_allclose(np.array(found[name])[:, 2], ends, 1e-5)


def test_tied_intervals_follow_and_fixed_ones_are_points():
    curve = np.exp(-((x[:, None] - [3, 7]) ** 2)).sum(1) + NOISE[:, 0]
    tied = {"center[1]": Tie("center[0]", -1, 10)}
    model = CRVarProRegressor(GaussianPeaks(2), tied=tied, fixed={"intercept": 0})
    found = model.fit(x, curve).confidence_interval(
        x, curve, names=["center", "intercept"]
    )
    assert_allclose(found["center[1]"], 10 - np.array(found["center[0]"])[::-1])
    assert found["intercept"] == (0, 0)


def test_a_spike_does_not_widen_a_robust_interval():
    spiked = y + 20 * (np.arange(60) == 30)
    robust = CRVarProRegressor(Exponentials(), noise="robust").fit(x, spiked)
    masked = np.ma.masked_greater(spiked, 15)
    plain = CRVarProRegressor(Exponentials()).fit(x, masked)
    found, expected = (
        robust.confidence_interval(x, spiked),
        plain.confidence_interval(x, masked),
    )
    assert_allclose(list(found.values()), list(expected.values()), 2e-3)


def test_a_side_that_the_data_do_not_bound_is_infinite():
    slow = 5 * np.exp(-x / 60) + 2 * NOISE[:, 0]
    with pytest.warns(IdentifiabilityWarning, match="ran off"):
        model = CRVarProRegressor(Exponentials()).fit(x, slow)
    found = model.confidence_interval(x, slow)
    assert 0 < found["lifetime[0]"][0] < found["lifetime[0]"][1] == np.inf
    assert -np.inf == found["intercept"][0] < found["intercept"][1] < 5
    boxed = CRVarProRegressor(Exponentials(), constraint=Box(1, 1.85)).fit(x, y)
    low, high = boxed.confidence_interval(x, y, names="lifetime")["lifetime[0]"]
    assert 1 < low < high == np.inf


def test_a_model_saved_without_its_settings_says_to_fit_again():
    model = CRVarProRegressor(Exponentials()).fit(x, y)
    del model._settings_
    with pytest.raises(ValueError, match="Fit it again"):
        model.confidence_interval(x, y)


def test_the_root_search_handles_steep_flat_and_broken_curves():
    curves = [
        lambda d: d**4 / 16,
        lambda d: 0.9 * np.tanh(d),
        lambda d: d / 9 if d < 5 else np.nan,
        lambda d: 0.1 if d < 3 else 7.0,
        lambda d: np.log1p(d) / 5,
    ]

    def height(distances, some):
        return np.array([curves[j](d) for j, d in zip(some, distances, strict=True)])

    with np.errstate(all="ignore"):
        found = crossing(height, np.ones(5), np.full(5, 1e6))
    assert_allclose(found, [2, np.inf, np.inf, 3, np.expm1(5)], 2e-4)


@pytest.mark.parametrize(
    ("params", "call", "message"),
    [
        ({}, {"names": ["rate"]}, r"names are lifetime\[0\], coef\[0\], intercept"),
        ({}, {"level": 95}, "level"),
        ({}, {"y": Y[::-1]}, "different chi2"),
        ({}, {"y": y}, "3 column"),
        ({}, {"X": np.c_[x, x]}, "features"),
        ({"alpha": 1.0}, {}, "not available with alpha"),
        ({"tied": {"lifetime": Trend([0, 1, 2])}}, {"names": "lifetime"}, "on a Trend"),
        ({"coef_constraint": ([1], 3)}, {"names": "coef"}, "under coef_constraint"),
    ],
)
def test_what_has_no_profile_is_refused(params, call, message):
    model = CRVarProRegressor(Exponentials(), **params).fit(x, Y)
    with pytest.raises(ValueError, match=message):
        model.confidence_interval(**{"X": x, "y": Y} | call)
