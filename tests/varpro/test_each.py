"""A theta for each curve, held against separate fits by QR."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from benchmarks.varpro.maps import each, moving_peaks
from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    GaussianPeaks,
    L2Ball,
    Polynomial,
    Sinusoids,
)
from sklearn_rep.varpro._linear import NormalSolution, Rules
from sklearn_rep.varpro._pipeline import _base
from sklearn_rep.varpro._starts._sketch import Sketch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
X = np.linspace(0, 12, 60)[:, None]
LIFETIMES = RNG.uniform([0.4, 3], [0.8, 5], (70, 2))
MEANS = 3000 * np.exp(-X[:, :, None] / LIFETIMES).sum(axis=2) + 20
MANY = RNG.poisson(MEANS).astype(float)
Y = MANY[:, :3]
GAPS = RNG.random(Y.shape) < 0.1


def decays(X, theta):
    return torch.exp(-X / theta)


def stretched(X, theta):
    return torch.exp(-((X / theta["lifetime"]) ** theta["power"]))


def flat(values):
    parts = values.values() if isinstance(values, dict) else [values]
    return np.hstack([np.ravel(part) for part in parts])


def at(values, target):
    if isinstance(values, dict):
        return {name: part[target] for name, part in values.items()}
    return values[target]


CASES = {
    "built-in": {"basis": Exponentials(2)},
    "function": {"basis": decays, "theta0": [0.5, 4]},
    "equal start": {"basis": Exponentials(2), "theta0": [2, 2]},
    "blocks": {"basis": stretched, "theta0": {"lifetime": 1.0, "power": 0.9}},
    "sum": {"basis": Exponentials(2) + Polynomial(1), "positive": True},
    "box": {"basis": Exponentials(2), "constraint": Box([0.1, 1], [0.3, 9])},
    "fixed": {
        "basis": decays,
        "theta0": [0.5, 4],
        "constraint": Box([0.5, 1], [0.5, 9]),
    },
    "all fixed": {"basis": decays, "theta0": [0.5, 4], "max_iter": 0},
    "ridge": {"basis": Exponentials(2), "alpha": 1e-6, "fit_intercept": False},
    "offset": {"basis": Exponentials(2), "offset": lambda X, t: t[1] * X[:, 0] / 9},
    "restarts": {
        "basis": decays,
        "theta0": [0.5, 4],
        "n_init": 3,
        "constraint": Box([0.1, 2], [2, 9]),
    },
    **{
        n: {"basis": Exponentials(2), "noise": n}
        for n in ("known", "poisson", "robust")
    },
}


@pytest.mark.parametrize("params", CASES.values(), ids=CASES)
def test_each_curve_gets_its_own_fit_with_errors_and_statistics(params, use_qr):
    weights = 1 / MEANS[:, :3] if params.get("noise") != "poisson" else 1 + 0 * Y
    masked = np.ma.array(np.where(GAPS, np.nan, Y), mask=GAPS)
    model = each(**params, random_state=0).fit(X, masked, weights)
    fitted, std = model.predict(X, return_std=True)
    assert model.converged_.tolist() == [True] * 3
    j, seen = 2, ~GAPS[:, 2]
    use_qr()
    alone = CRVarProRegressor(**params, random_state=0)
    alone.fit(X[seen], Y[seen, j], weights[seen, j])
    names = "theta_", "coef_", "intercept_", "theta_covariance_", "statistics_"
    for name in (*names, "theta_stderr_", "coef_stderr_", "intercept_stderr_"):
        own, expected = flat(at(getattr(model, name), j)), flat(getattr(alone, name))
        assert_allclose(own, expected, rtol=3e-3, err_msg=name)
    assert_allclose([fitted[:, j], std[:, j]], alone.predict(X, return_std=True), 1e-3)
    columns = model.transform(X).reshape(60, 3, -1)[:, j]
    assert_allclose(columns, alone.transform(X), atol=1e-4)

    def f(theta, coef):
        first = theta["lifetime"] if isinstance(theta, dict) else theta
        return first.sum() * coef[0]

    assert_allclose(np.array(model.propagate(f))[:, j], alone.propagate(f), 1e-3)


def test_chunks_and_a_memory_map_do_not_change_the_fits(monkeypatch, tmp_path):
    expected = each(Exponentials(2), LIFETIMES).fit(X, MANY)
    np.save(tmp_path / "y.npy", MANY.astype(np.uint16))
    monkeypatch.setattr(_base, "_CHUNK_CELLS", 23 * 60)
    model = each(Exponentials(2)).fit(X, np.load(tmp_path / "y.npy", mmap_mode="r"))
    assert_allclose(model.theta_, expected.theta_, rtol=1e-4)
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("noise", ["constant", "poisson", "robust"])
@pytest.mark.parametrize("params", ["built-in", "function"])
def test_hopeless_curves_are_marked_and_harm_no_other(params, noise):
    spoilt = np.ma.array(MANY.copy(), mask=False)
    spoilt[:, :4] = np.c_[0 * X, 0 * X + 65535, RNG.poisson(20, 60), 1e200 * Y[:, 0]]
    spoilt[:, 4], spoilt[3:, 5] = np.ma.masked, np.ma.masked
    model = each(**CASES[params], noise=noise)
    with pytest.warns(ConvergenceWarning, match="6 of 70 curves") as caught:
        model.fit(X, spoilt)
    assert len(caught) == 1
    assert_array_equal(model.converged_, np.arange(70) >= 6)
    assert np.isnan(model.theta_stderr_[:5]).all()
    assert np.isfinite(model.predict(X)).all()
    clean = clone(model).fit(X, MANY[:, 6:])
    assert_allclose(model.theta_[6:], clean.theta_, rtol=1e-3)
    assert model.summary().startswith("64 of 70 curves converged")


@pytest.mark.parametrize("theta0", [[2, 2], [0.05, 0.1], [10, 30], [0.05, 50]])
@pytest.mark.parametrize(
    "basis", [decays, Exponentials(2)], ids=["function", "built-in"]
)
def test_a_poor_common_start_reaches_every_fit(basis, theta0):
    expected = each(Exponentials(2), LIFETIMES).fit(X, MANY).theta_
    assert_allclose(np.sort(each(basis, theta0).fit(X, MANY).theta_), expected, 1e-3)


@pytest.mark.parametrize(
    "weights", [None, np.linspace(1, 2, 60)], ids=["plain", "weights"]
)
@pytest.mark.parametrize("params", ["built-in", "function", "box"])
def test_a_large_map_starts_from_its_sketch_and_ends_as_without(
    params, weights, monkeypatch
):
    Y = np.random.default_rng(0).normal(np.tile(MEANS, 15), 10)
    Y[:, 1] = 3000 * np.exp(-X / [0.1, 8]).sum(axis=1) + Y[:, 0] - MEANS[:, 0]
    found, minima = [], Sketch.minima
    monkeypatch.setattr(
        Sketch, "minima", lambda *a: found.append(minima(*a)) or found[-1]
    )
    quick = each(**CASES[params]).fit(X, Y, weights)
    plain = each(**CASES[params], max_iter=300).fit(X, Y, weights)
    assert_allclose(quick.theta_, plain.theta_, rtol=1e-4)
    assert_allclose(quick.coef_stderr_, plain.coef_stderr_, rtol=1e-3)
    if params != "box":
        ((theta, is_near),) = found
        assert is_near.mean() > 0.99
        assert_allclose(np.median(np.abs(theta / plain.theta_ - 1)), 0, atol=1e-5)


def test_a_curve_unlike_the_others_is_not_led_astray_by_their_sketch():
    X, widths = np.linspace(-1, 1, 200)[:, None], np.full(1000, 0.8)
    centers = np.where(np.arange(1000) == 1, 0.7, 0.01)
    widths[1] = 0.02
    Y = np.random.default_rng(0).normal(
        np.exp(-(((X - centers) / widths) ** 2) / 2), 1e-3
    )
    start = {"center": centers[:, None] + 0.005, "width": 1.1 * widths[:, None]}
    model = each(GaussianPeaks(), start).fit(X, Y)
    assert_allclose(model.params_["center[0]"], centers, atol=0.002)


def test_a_parameter_can_change_its_sign():
    model = each(lambda X, rate: torch.exp(rate * X), [0.3]).fit(X, np.exp(-X * [1, 2]))
    assert_allclose(model.theta_[:, 0], [-1, -2], 1e-6)


def test_a_start_for_each_curve_leads_to_its_own_valley():
    x = np.linspace(0, 10, 100)[:, None]
    Y = np.exp(-((x - [2, 8]) ** 2) / 0.5).sum(axis=1, keepdims=True).repeat(2, axis=1)
    for theta0 in ({"center": [[2.2], [7.8]]}, [[2.2, 0.4], [7.8, 0.4]]):
        theta = each(GaussianPeaks(), theta0).fit(x, Y).theta_
        assert_allclose(flat(at(theta, 0))[0], 2, atol=0.01)
        assert_allclose(flat(at(theta, 1))[0], 8, atol=0.01)


def test_moving_peaks_and_tones_find_their_own_starts():
    x, Y, truth = moving_peaks(60)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # some peaks coincide
        found, known = (
            each(GaussianPeaks(2), t).fit(x[:, None], Y) for t in (None, truth)
        )
    assert np.mean(found.statistics_["chi2"] < 1.001 * known.statistics_["chi2"]) > 0.95
    assert (np.diff(known.theta_["center"]) > 0).all()
    tones = np.array([1.5, 20, 77])
    model = each(Sinusoids()).fit(
        x[:, None], np.sin(2 * np.pi * np.outer(x, tones) + 1)
    )
    assert_allclose(model.theta_[:, 0], tones)


def test_a_function_that_cannot_be_batched_still_fits():
    def branching(X, theta):
        return decays(X, theta if theta[0] > 0 else -theta)

    with pytest.warns(UserWarning, match="one curve at a time"):
        model = each(branching, [0.5, 4]).fit(X, Y)
    assert_allclose(model.theta_, each(decays, [0.5, 4]).fit(X, Y).theta_)


def test_threads_give_the_serial_fits():
    def fit(columns):
        return each(decays, [0.5, 4]).fit(X, MANY[:, columns]).theta_

    parts = np.split(np.arange(64), 8)
    threaded = Parallel(4, prefer="threads")(map(delayed(fit), parts))
    assert_allclose(np.vstack(threaded), fit(np.arange(64)), rtol=1e-4)


def test_one_curve_has_no_axis_for_targets_and_too_few_steps_are_reported():
    model = each(Exponentials(2)).fit(X, Y[:, 0])
    assert (model.theta_.shape, model.predict(X).shape) == ((2,), (60,))
    assert model.converged_ is True
    with pytest.warns(ConvergenceWarning, match="3 had not ended within max_iter"):
        each(decays, [0.3, 8], max_iter=2).fit(X, Y)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, torch.tensor, np.ndarray.tolist, lambda a: a.astype(">f4")],
)
def test_any_container_of_curves_and_weights_gives_the_same_fits(form):
    weights = 1.0 + GAPS
    expected = each(Exponentials(2)).fit(X, Y, weights).theta_
    assert_allclose(
        each(Exponentials(2)).fit(X, form(Y), form(weights)).theta_, expected
    )


@pytest.mark.parametrize("noise", ["constant", "poisson", "robust"])
def test_dark_pixels_are_seldom_taken_for_decays(noise):
    dark = np.random.default_rng(0).poisson(1.0, (60, 200))
    with pytest.warns(ConvergenceWarning, match="hold no signal"):
        assert (
            each(Exponentials(), noise=noise, max_iter=30)
            .fit(X, dark)
            .converged_.mean()
            < 0.02
        )


def test_progress_is_counted_in_curves(capsys):
    each(Exponentials(2), verbose=1).fit(X, Y)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"basis": None}, "default basis"),
        ({"basis": nn.Linear(1, 2)}, "a module"),
        ({"constraint": L2Ball(9)}, "no constraint but Box"),
        ({"coef_constraint": ([[1, 1]], [1])}, "coef_constraint"),
        ({"solver": "lbfgs"}, "solver='lbfgs'"),
        ({"theta0": np.ones((2, 2))}, "over the 3 targets"),
        ({"theta0": [[1, 2], [1, 2], [1, 20]], "constraint": Box(0, 9)}, "outside"),
        ({"basis": decays, "theta0": np.ones(101)}, "at most 100 parameters"),
    ],
)
def test_what_needs_a_shared_theta_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        each(**{"basis": Exponentials(2)} | params).fit(X, Y)


def test_batched_non_negative_solutions_are_scipys():
    A, b = RNG.normal(size=(200, 9, 6)) + 2, RNG.normal(size=(200, 9, 1)) + 1
    arguments = torch.tensor(A).mT, torch.tensor(b).mT, None, Rules(positive=True)
    found = NormalSolution(*arguments).coef
    expected = [nnls(a, y[:, 0])[0] for a, y in zip(A, b, strict=True)]
    assert_allclose(found[:, 0], expected, atol=1e-8)
