"""A plain function as a basis, and the edges and mixed peaks."""

import math

import lmfit.lineshapes
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import BasisWarning
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    Function,
    GaussianPeaks,
    Polynomial,
    PseudoVoigtPeaks,
    Steps,
)

from .dense import assert_same_fit, dense_fit

pytestmark = pytest.mark.filterwarnings("error")
x = np.linspace(0, 10, 150)
NOISE = np.random.default_rng(0).normal(0, 0.02, (150, 4))


def ringing(x, rate, omega):
    return [np.exp(-rate * x) * wave(omega * x) for wave in (np.cos, np.sin)]


def stretched(x, rate, power):
    return np.exp(-((rate * x) ** power))


def dense_of(curve, truth, y):
    return dense_fit(
        curve, lambda v: dict(zip(truth, v, strict=True)), list(truth.values()), y
    )


FORMS = {
    "list": {"f": ringing},
    "stacked": {"f": lambda x, **p: np.stack(ringing(x, **p), -1)},
    "column_stack": {"f": lambda x, **p: np.column_stack(ringing(x, **p))},
    "branching": {
        "f": lambda x, rate, omega: ringing(x, max(rate, 0), math.fabs(omega))
    },
    "torch": {
        "f": lambda x, rate, omega: [
            torch.exp(-rate * x) * wave(omega * x) for wave in (torch.cos, torch.sin)
        ],
        "backend": "torch",
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_ranges_are_searched_and_give_the_dense_fit(form):
    def curve(p):
        cos, sin = ringing(x, p["rate"], p["omega"])
        return p["coef[0]"] * cos + p["coef[1]"] * sin + p["intercept"]

    truth = {"rate": 0.3, "omega": 17, "coef[0]": 1, "coef[1]": -2, "intercept": 0.5}
    y = curve(truth) + NOISE[:, 0]
    basis = Function(params={"rate": (0.01, 10), "omega": (0, 40)}, **FORMS[form])
    assert_same_fit(CRVarProRegressor(basis).fit(x, y), dense_of(curve, truth, y))


def test_a_derivative_that_is_not_finite_at_zero_does_no_harm():
    y = 2 * stretched(x, 0.4, 0.6) + NOISE[:, 0]
    params = {"rate": (0.01, 10), "power": 1.0}
    exact = Function(
        lambda x, rate, power: (-((rate * x) ** power)).exp(), params, "torch"
    )
    a, b = (
        CRVarProRegressor(f).fit(x, y) for f in (exact, Function(stretched, params))
    )
    assert_allclose(a.predict(x, True), b.predict(x, True), 1e-5)
    assert a.params_["power"] == pytest.approx(0.6, abs=0.03)


def test_a_range_bounds_its_parameter_and_a_start_does_not():
    basis = Function(stretched, {"rate": (0.5, 10), "power": 0.2})
    model = CRVarProRegressor(basis, fit_intercept=False).fit(x, stretched(x, 0.4, 1.3))
    assert model.params_["rate"] == 0.5
    assert model.params_["power"] > 1
    assert np.isnan(model.params_stderr_["rate"])


def test_functions_add_to_each_other_and_to_built_in_bases():
    y = (
        np.exp(-(x / 2))
        + np.exp(-((x - 6) ** 2) / 0.18)
        + ringing(x, 0.1, 9)[1]
        + x**2 / 50
    )
    basis = (
        Function(lambda x, omega: ringing(x, 0.1, omega)[1], {"omega": (1, 20)})
        + Exponentials()
        + GaussianPeaks()
        + Function(np.square, {})
    )
    model = CRVarProRegressor(basis).fit(x, y)
    assert_allclose(np.hstack(list(model.theta_.values())), [9, 2, 6, 0.3], 1e-5)
    assert_allclose(model.coef_, [1, 1, 1, 0.02], 1e-5)


def test_a_function_gets_x_itself_beside_a_basis_with_an_origin():
    basis = Exponentials() + Function(lambda x, at: (x - at) ** -2, {"at": (0, 99)})
    model = CRVarProRegressor(basis).fit(100 + x, np.exp(-x / 0.3) + 9 / (x + 4) ** 2)
    assert (model.origin_, model.params_["at"]) == (100, pytest.approx(96))


def test_several_columns_of_x_reach_the_function_together():
    X = np.random.default_rng(0).uniform(-3, 3, (200, 2))

    def spot(x, a, b):
        return np.exp(-((x[:, 0] - a) ** 2) - (x[:, 1] - b) ** 2)

    basis = Function(spot, {"a": (-3, 3), "b": (-3, 3)})
    model = CRVarProRegressor(basis).fit(X, np.c_[2 * spot(X, 1, 0), spot(X, 1, 0)])
    assert_allclose(list(model.theta_.values()), [1, 0], atol=1e-7)
    with pytest.raises(ValueError, match="one column"):
        CRVarProRegressor(basis + Polynomial()).fit(X, X[:, 0])


@pytest.mark.parametrize("is_normalised", [False, True])
def test_each_curve_has_its_known_factor(is_normalised):
    """A sum over all values would mix the curves, if they were computed together."""
    factors, rates = np.array([0.8, 1, 1.1, 1.3]), np.array([0.2, 0.5, 1, 2])

    def decay(x, rate, factor):
        return np.exp(-rate * factor * x) / (np.sum(rate) if is_normalised else 1)

    Y = np.exp(-x[:, None] * rates * factors)
    basis = Function(decay, {"rate": (0.01, 10), "factor": 1.0})
    model = CRVarProRegressor(basis, fixed={"factor": factors}, share_theta=False).fit(
        x, Y
    )
    assert_allclose(model.params_["rate"], rates, 1e-6)
    assert_allclose(model.coef_[:, 0], rates if is_normalised else 1, 1e-6)


@pytest.mark.parametrize("container", [list, pd.Series])
def test_one_column_may_come_as_a_list_of_numbers_or_a_series(container):
    basis = Function(lambda x, k: container(np.exp(-k * x)), {"k": (0.1, 5)})
    model = CRVarProRegressor(basis).fit(x, 2 * np.exp(-x))
    assert_allclose([model.params_["k"], *model.coef_, *model.predict([0])], [1, 2, 2])


def test_a_function_that_writes_into_x_changes_nothing():
    def decay(x, rate):
        x *= -rate
        return np.exp(x)

    model = CRVarProRegressor(Function(decay, {"rate": (0.1, 5)})).fit(x, np.exp(-x))
    assert (model.params_["rate"], x[-1]) == (pytest.approx(1), 10)


@pytest.mark.parametrize(
    ("f", "backend", "message"),
    [
        (lambda x, k: torch.exp(-k * x) / k.detach(), "torch", "derivative of f by k"),
        (lambda x, k: np.exp(-k * (x - x.min())), "numpy", "subset of the rows"),
    ],
)
def test_a_flaw_of_the_function_is_named(f, backend, message):
    model = CRVarProRegressor(Function(f, {"k": (0.1, 5)}, backend))
    with pytest.warns(BasisWarning, match=message):
        assert model.fit(x, np.exp(-x)).params_["k"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"basis__params": {"rate": 1, "beta": 1}}, "cannot be called with x and"),
        ({"basis__params": {"rate": (2, 1), "power": 1}}, "low < high"),
        ({"basis__params": {"rate": (0, np.inf), "power": 1}}, "finite numbers"),
        ({"basis__params": {"coef": 1}}, "cannot be called 'coef'"),
        ({"basis__params": [1, 1]}, "a dict"),
        ({"basis__f": "exp(-rate * x)"}, "callable"),
        ({"basis__backend": "jax"}, "backend must be"),
        ({"basis__f": lambda x, **p: np.ones((2, len(x)))}, r"shape \(2, 150\)"),
        ({"basis__f": lambda x, **p: 1j * x}, "real numpy array"),
        (
            {"basis__f": lambda x, **p: np.ones(len(x)), "basis__backend": "torch"},
            "torch array",
        ),
        ({"fixed": {"rate": 20}}, "outside its bounds, from 0.01 to 10"),
        ({"theta0": {"rate": 20}}, "outside its constraint"),
        ({"constraint": {"rate": Box(11, 12)}}, "no value within its own range"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused(change, message):
    model = CRVarProRegressor(Function(stretched, {"rate": (0.01, 10), "power": 1.0}))
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).fit(x, x)


def test_steps_give_the_dense_fit():
    def curve(p):
        return p["intercept"] + sum(
            p[f"coef[{j}]"] * expit((x - p[f"center[{j}]"]) / p[f"width[{j}]"])
            for j in (0, 1)
        )

    truth = {"center[0]": 2, "center[1]": 7, "width[0]": 0.1, "width[1]": 0.6}
    truth |= {"coef[0]": 1, "coef[1]": -3, "intercept": 2}
    y = curve(truth) + NOISE[:, 0]
    assert_same_fit(CRVarProRegressor(Steps(2)).fit(x, y), dense_of(curve, truth, y))


@pytest.mark.slow
def test_narrow_steps_are_found_in_a_long_record():
    rng, t = np.random.default_rng(0), np.arange(5000.0)
    y = rng.normal(expit((t[:, None] - [700, 730, 4000]) / 2) @ [1, -1, 0.5], 0.05)
    model = CRVarProRegressor(Steps(3)).fit(t, y)
    assert_allclose(model.theta_["center"], [700, 730, 4000], atol=1)


def test_pseudo_voigt_peaks_are_lmfits():
    def curve(p):
        names = "coef", "center", "width", "fraction"
        return p["intercept"] + sum(
            lmfit.lineshapes.pvoigt(x, *(p[f"{name}[{j}]"] for name in names))
            for j in (0, 1)
        )

    truth = {"center[0]": 4, "center[1]": 6, "width[0]": 0.4, "width[1]": 0.6}
    truth |= {
        "fraction[0]": 0.3,
        "fraction[1]": 0.7,
        "coef[0]": 3,
        "coef[1]": 5,
        "intercept": 1,
    }
    y = curve(truth) + NOISE[:, 0]
    model = CRVarProRegressor(PseudoVoigtPeaks(2)).fit(x, y)
    assert_same_fit(model, dense_of(curve, truth, y))


def test_a_fraction_stops_at_its_bound_also_beside_other_peaks():
    y = np.exp(-(abs(x - 3) ** 2.3)) + np.exp(-((x - 7) ** 2) / 0.1)
    basis = PseudoVoigtPeaks() + GaussianPeaks()
    model = CRVarProRegressor(basis, constraint={"center_0": Box(2, 4)}).fit(x, y)
    assert model.params_["fraction[0]"] == 0
    assert model.params_["center_1[0]"] == pytest.approx(7, abs=1e-3)
