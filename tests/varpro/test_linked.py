"""Curves that share some parameters, against dense fits."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import IdentifiabilityWarning
from sklearn_rep.varpro import Box, Exponentials, Function, GaussianPeaks, Tie, Trend

from .dense import assert_same_fit, dense_fit

pytestmark = pytest.mark.filterwarnings("error")
x = np.linspace(0, 10, 80)
u = np.array([0.0, 1, 2, 4, 5])
SIGMA, WEIGHTS = 0.02, np.full(80, 0.02**-2)
NOISE = np.random.default_rng(0).normal(0, SIGMA, (80, 5))
TRUTH = {"center[0]": 4 + u / 10, "width[0]": 0.7, "coef[0]": 1 + u, "intercept": 0.5}


def peak(p):
    shape = np.exp(-(((x[:, None] - p["center[0]"]) / p["width[0]"]) ** 2) / 2)
    return p["coef[0]"] * shape + p["intercept"] + 0 * u


def own_peak(X, theta):
    return torch.exp(-(((X - theta["center"]) / theta["width"]) ** 2) / 2)


Y = peak(TRUTH) + NOISE
OWN, ONE, LINE = np.eye(5), np.ones(1), np.vander(u, 2)
# Our arguments, and each parameter's matrix on its free numbers, or its known value.
CASES = {
    "shared width": ({"share_theta": ["width"]}, (OWN, ONE, OWN, OWN)),
    "shared level": ({"share_theta": ["width", "intercept"]}, (OWN, ONE, OWN, ONE)),
    "trend": ({"tied": {"center": Trend(u, 2)}}, (np.vander(u, 3), ONE, OWN, OWN)),
    "trend in a map": (
        {"tied": {"center": Trend(u)}, "share_theta": False},
        (LINE, OWN, OWN, OWN),
    ),
    "trend of a coefficient": (
        {"tied": {"coef": Trend(u), "center": Trend(1e6 + u)}},
        (LINE, ONE, LINE, OWN),
    ),
    "known centres": (
        {"fixed": {"center": pd.Series(4 + u / 10)}},
        (None, ONE, OWN, OWN),
    ),
    "known heights": (
        {"fixed": {"coef[0]": 1 + u, "intercept": 0.5}, "share_theta": ["width"]},
        (OWN, ONE, None, None),
    ),
}


def dense_case(matrices, Y=Y, truth=TRUTH, **options):
    free = {n: m for n, m in zip(truth, matrices, strict=True) if m is not None}
    edges = np.cumsum([m.shape[-1] for m in free.values()])[:-1]

    def named(values):
        parts = zip(free.items(), np.split(values, edges), strict=True)
        return truth | {name: matrix @ own for (name, matrix), own in parts}

    start = [
        np.linalg.pinv(np.atleast_2d(m)) @ np.resize(truth[name], len(m))
        for name, m in free.items()
    ]
    return dense_fit(peak, named, np.hstack(start), Y, **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "params",
    [
        {"basis": GaussianPeaks()},
        {"basis": own_peak, "theta0": {"center": [4.5], "width": [1.0]}},
    ],
    ids=["no start", "function"],
)
def test_values_errors_and_dof_are_those_of_a_dense_fit(case, params):
    model = CRVarProRegressor(**params, **CASES[case][0], noise="known")
    assert_same_fit(model.fit(x, Y, WEIGHTS), dense_case(CASES[case][1], sigma=SIGMA))
    assert_allclose(model.predict(x), peak(model.params_))
    value = model.propagate(
        lambda theta, coef, intercept: own_peak(5.0, theta) @ coef + intercept
    )
    assert_allclose(value, np.squeeze(model.predict([5.0], True)), 1e-5)


@pytest.mark.parametrize("case", ["shared level", "trend"])
def test_counts_reach_the_dense_likelihood(case):
    truth = TRUTH | {"coef[0]": 40 * (1 + u), "intercept": 20.0}
    counts = np.random.default_rng(0).poisson(peak(truth))
    model = CRVarProRegressor(GaussianPeaks(), noise="poisson", **CASES[case][0])
    dense = dense_case(CASES[case][1], counts, truth, poisson=True)
    assert_same_fit(model.fit(x, counts), dense)


def test_theta_keeps_one_row_if_only_coefficients_differ():
    truth = TRUTH | {"center[0]": 4.0, "intercept": u / 7}
    model = CRVarProRegressor(
        GaussianPeaks(),
        fixed={"intercept": u / 7},
        tied={"coef": Trend(u)},
        noise="known",
    ).fit(x, curves := peak(truth) + NOISE, WEIGHTS)
    assert_same_fit(
        model, dense := dense_case((ONE, ONE, LINE, None), curves, truth, sigma=SIGMA)
    )
    assert (model.theta_["center"].shape, model.transform(x).shape) == ((1,), (80, 1))
    assert_allclose(
        model.propagate(lambda _, coef: coef[0])[1], dense.errors["coef[0]"], 1e-3
    )


def test_a_constant_trend_has_the_errors_of_the_global_fit_under_uneven_noise():
    curves = peak(TRUTH | {"center[0]": 4.0}) + NOISE * [1, 1, 3, 5, 9]
    whole = CRVarProRegressor(GaussianPeaks()).fit(x, curves)
    for params in (
        {"share_theta": ["center", "width"]},
        {"fixed": {"coef": whole.coef_}},
    ):
        model = CRVarProRegressor(GaussianPeaks(), **params).fit(x, curves)
        assert_allclose(model.theta_["width"], whole.theta_["width"], 1e-5)
    model.set_params(fixed=None, tied={"center": Trend(u, 0)}, share_theta=False)
    model.set_params(tied=model.tied | {"width": Trend(u, 0)}).fit(x, curves)
    for name, error in whole.params_stderr_.items():
        assert_allclose(model.params_stderr_[name], error, 1e-4)


def test_a_trend_stays_within_its_bounds_on_every_target():
    model = CRVarProRegressor(
        GaussianPeaks(), constraint={"center": Box(0, 4.4)}, tied={"center": Trend(u)}
    ).fit(x, Y)

    def named(v):
        line = 4.4 + v[0] * (u - 5)
        return dict(zip(TRUTH, (line, v[1], v[2:7], v[7:]), strict=True))

    dense = dense_fit(peak, named, [0.1, 0.7, *1 + u, *0 * u], Y)
    assert model.params_["center[0]"].max() == 4.4
    assert model.statistics_["chi2"] == pytest.approx(dense.chi2, 1e-7)


def test_a_shared_parameter_on_its_bound_has_no_error():
    box = {"width": Box(0.1, 0.6)}
    model = CRVarProRegressor(GaussianPeaks(), constraint=box, share_theta=["width"])
    model.fit(x, Y)
    assert model.params_["width[0]"] == 0.6
    assert np.isnan(model.params_stderr_["width[0]"])
    assert model.statistics_["dof"] == Y.size - 15


@pytest.mark.parametrize(
    "params", [{"share_theta": ["width"]}, {"tied": {"center": Trend(u)}}], ids=str
)
def test_the_start_follows_a_peak_that_moves_by_many_widths(params):
    truth = TRUTH | {"center[0]": 1 + 1.6 * u, "width[0]": 0.2}
    model = CRVarProRegressor(GaussianPeaks(), **params).fit(x, peak(truth) + NOISE)
    assert_allclose(model.params_["center[0]"], truth["center[0]"], atol=0.01)


def test_a_tie_follows_a_shared_parameter_and_each_curves_own():
    curves = peak(TRUTH) + peak(TRUTH | {"center[0]": 7 + u / 10, "width[0]": 0.35})
    tied = {"center[1]": Tie("center[0]", offset=3), "width[1]": Tie("width[0]", 0.5)}
    model = CRVarProRegressor(GaussianPeaks(2), tied=tied, share_theta=["width[1]"])
    params = model.fit(x, curves).params_
    assert (params["width[0]"], params["width[1]"]) == pytest.approx((0.7, 0.35))
    assert_allclose(params["center[1]"], 7 + u / 10)


def test_many_curves_get_their_own_lifetime_beside_a_shared_one():
    rng = np.random.default_rng(0)
    own = rng.uniform(0.3, 0.8, 200)
    curves = rng.normal(np.exp(-x[:, None] / own) + np.exp(-x[:, None] / 3), 0.005)
    curves = np.ma.masked_where(rng.random(curves.shape) < 0.05, curves)
    curves[:, 0], curves[:, 1] = np.ma.masked, 0
    model = CRVarProRegressor(Exponentials(2), share_theta=["lifetime[1]"])
    with pytest.warns(IdentifiabilityWarning, match="2 of 200 curves"):
        model.fit(x, curves)
    assert_array_equal(model.converged_, np.arange(200) > 1)
    assert (
        abs(model.params_["lifetime[1]"] - 3) < 3 * model.params_stderr_["lifetime[1]"]
    )
    scores = (model.params_["lifetime[0]"] - own) / model.params_stderr_["lifetime[0]"]
    assert np.std(scores[2:]) == pytest.approx(1, abs=0.15)
    assert "198 of 200 curves converged" in model.summary()


def test_a_fixed_lifetime_keeps_its_place_among_those_that_are_found():
    curves = np.exp(-x[:, None] / [0.3, 1, 5]) @ [[1, 2], [1, 1], [2, 1]]
    model = CRVarProRegressor(
        Exponentials(3), fixed={"lifetime[1]": 1}, share_theta=False
    )
    assert_allclose(model.fit(x, curves).theta_, [[0.3, 1, 5]] * 2, 1e-5)


def test_spikes_do_not_move_a_shared_parameter():
    spiked = Y.copy()
    spiked[[30, 36], [3, 4]] += 30
    model = CRVarProRegressor(GaussianPeaks(), share_theta=["width"], noise="robust")
    assert model.fit(x, spiked).params_["width[0]"] == pytest.approx(0.7, abs=0.002)


def test_a_shared_parameter_that_no_curve_determines_is_named():
    params = {"a": 1.0, "b": (0.1, 5)}
    basis = Function(lambda x, a, b: torch.exp(-a * b * x), params, "torch")
    curves = np.exp(-x[:, None] * (1 + u) / 3) + NOISE
    with pytest.warns(IdentifiabilityWarning):
        model = CRVarProRegressor(basis, share_theta=["a"]).fit(x, curves)
    assert np.isnan(model.params_stderr_["a"])


@pytest.mark.parametrize("delay", [0, 0.15])
def test_a_shared_shift_is_kept_only_if_the_curves_ask_for_it(delay):
    irf = x[:20], np.exp(-((x[:20] - 1) ** 2) / 0.05)
    rows = torch.tensor(x[:, None] - delay)
    curves = Exponentials(5, irf)(rows, torch.tensor(1 + u / 5)).numpy() + NOISE / 4
    model = CRVarProRegressor(Exponentials(1, irf), share_theta=["shift"]).fit(
        x, curves
    )
    assert model.params_["shift"] == pytest.approx(delay, abs=0.003 * (delay > 0))
    assert_allclose(model.theta_[:, 0], 1 + u / 5, 0.02)
    model.set_params(share_theta=False, fixed={"shift": delay + u / 1e3}).fit(x, curves)
    assert_array_equal(model.params_["shift"], delay + u / 1e3)


def test_a_start_for_each_curve_is_kept_by_max_iter_zero():
    model = CRVarProRegressor(GaussianPeaks(), share_theta=["width"]).fit(x, Y)
    fitted = model.predict(x)
    model.set_params(theta0=model.theta_, max_iter=0).fit(x, Y)
    assert_allclose(model.predict(x), fitted, 1e-9)
