"""Kinetic schemes against the matrix exponential."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec
from scipy.linalg import expm
from scipy.stats import norm

from sklearn_rep import CRVarProRegressor
from sklearn_rep.exceptions import IdentifiabilityWarning
from sklearn_rep.varpro import Exponentials, Kinetics, Polynomial, Tie
from sklearn_rep.varpro._bases._mixture import Mixture

pytestmark = pytest.mark.filterwarnings("error")
CHAIN = ["A -> B", "B -> C", "C ->"]
SCHEMES = {
    "chain": (CHAIN, [3, 1, 0.2]),
    "equal": (CHAIN, [1, 1, 1]),
    "nearly equal": (CHAIN, [1, 1 + 1e-7, 1.01]),
    "six equal": ([f"S{j} -> S{j + 1}" for j in range(6)], [2] * 6),
    "branch": (["A -> B", "A -> C", "B ->", "C ->"], [1, 2, 3, 0.5]),
    "two products": (["A -> B", "A -> C"], [1, 0.3]),
    "reversible": (["A -> B", "B -> A", "B ->"], [200, 100, 0.3]),
    "closed": (["A -> B", "B -> A"], [1, 2]),
    "cycle": (["A -> B", "B -> C", "C -> A", "C ->"], [1, 1.2, 0.9, 0.1]),
}
PULSE = np.array([0, 0.4, 0.5, 1.2]), np.array([0, 2, 1.5, 0])
x = np.linspace(0, 12, 100)


def amounts(steps, rates, t):
    """Solve the rate equations at times that are not negative."""
    pairs = [[name.strip() for name in step.split("->")] for step in steps]
    names = list(dict.fromkeys(name for pair in pairs for name in pair if name))
    K = np.zeros((len(names) + 1,) * 2)
    for (source, product), rate in zip(pairs, rates, strict=True):
        K[names.index(source), names.index(source)] -= rate
        K[[*names, ""].index(product), names.index(source)] += rate
    return expm(np.multiply.outer(t, K))[..., :-1, 0]


def columns(basis, t, theta):
    return basis(torch.tensor(t)[:, None], torch.tensor(theta).double()).numpy()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_amounts_solve_the_rate_equations(scheme):
    steps, rates = SCHEMES[scheme]
    t = np.array([-1, 0, 0.01, 0.5, 2, 30])
    expected = amounts(steps, rates, t.clip(0)) * (t >= 0)[:, None]
    assert_allclose(columns(Kinetics(steps), t, np.array(rates)), expected, atol=1e-7)


@pytest.mark.parametrize("scheme", ["chain", "equal", "closed", "cycle"])
@pytest.mark.parametrize("irf", ["gaussian", PULSE], ids=["gaussian", "measured"])
def test_a_response_is_convolved_with_the_amounts(scheme, irf):
    steps, rates = SCHEMES[scheme]
    t, is_gaussian = np.array([0.2, 0.6, 1.1, 5]), isinstance(irf, str)

    def term(s, at):
        height = np.interp(s, *PULSE) / np.trapezoid(*PULSE[::-1])
        return amounts(steps, rates, at - s) * (
            norm.pdf(s, 0.6, 0.2) if is_gaussian else height
        )

    expected = [quad_vec(term, -1, at, points=PULSE[0], args=(at,))[0] for at in t]
    found = columns(Kinetics(steps, irf), t, np.array(rates + [0.6, 0.2] * is_gaussian))
    assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("scheme", ["equal", "cycle"])
def test_a_period_adds_the_earlier_pulses(scheme):
    steps, rates = SCHEMES[scheme]
    t = np.array([0.5, 2, 3.9])
    expected = amounts(steps, rates, t + 4 * np.arange(200)[:, None]).sum(0)
    assert_allclose(
        columns(Kinetics(steps, period=4), t, np.array(rates)), expected, 1e-7
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("options", "shared"),
    [
        ({}, []),
        ({"irf": "gaussian"}, [0.6, 0.2]),
        ({"irf": PULSE, "shift": True}, [0.13]),
    ],
    ids=["instant", "gaussian", "measured"],
)
def test_derivatives_match_differences(scheme, options, shared):
    steps, rates = SCHEMES[scheme]
    basis, theta = Kinetics(steps, **options), np.array([*rates, *shared], float)
    values, effects = Mixture([basis])(torch.tensor(x), torch.tensor(theta)[None])
    slopes = effects(torch.eye(values[0].shape[1]).double()[None])[0].numpy()
    for j, step in enumerate(np.diag(1e-4 * theta)):
        change = columns(basis, x, theta + step) - columns(basis, x, theta - step)
        assert_allclose(slopes[:, j].T * theta[j], change / 2e-4, atol=2e-5)


def test_a_chain_gives_falling_rates_and_the_spectra_of_its_species():
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(8, 3))
    Y = rng.normal(amounts(CHAIN, [3, 1, 0.2], x) @ spectra.T, 1e-3)
    model = CRVarProRegressor(Kinetics(CHAIN), fit_intercept=False).fit(x, Y)
    assert model.basis.species == ["A", "B", "C"]
    assert np.all(abs(model.coef_ - spectra) < 4 * model.coef_stderr_)
    decays = CRVarProRegressor(Exponentials(3), fit_intercept=False).fit(x, Y)
    assert_allclose(model.theta_, 1 / decays.theta_, 1e-6)
    assert_allclose(model.theta_stderr_, decays.theta_stderr_ * model.theta_**2, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "rates", "params"),
    [
        (CHAIN, [0.3, 2, 1], {"fixed": {"rate[0]": 0.3, "rate[2]": 1}}),
        (CHAIN, [0.4, 3, 1], {"positive": True, "fixed": {"coef": np.eye(3)}}),
        (CHAIN, [1, 1, 0.2], {"tied": {"rate[1]": "rate[0]"}}),
        (CHAIN, [2, 0.5, 0], {"fixed": {"rate[2]": 0}}),
        (CHAIN[:2], [2, 0.5], {}),
        (
            *SCHEMES["branch"],
            {"tied": {"rate[1]": Tie("rate[0]", 2)}, "fixed": {"coef": np.eye(3)}},
        ),
        (["A -> B", "B -> A", "B ->"], [2, 1, 0.3], {"fixed": {"coef": np.eye(2)}}),
        (*SCHEMES["cycle"], {"fixed": {"coef": np.eye(3)}}),
    ],
)
def test_the_start_gives_each_step_its_rate(steps, rates, params):
    Y = np.random.default_rng(0).normal(amounts(steps, rates, x), 1e-4)
    model = CRVarProRegressor(Kinetics(steps), fit_intercept=False, **params).fit(x, Y)
    assert_allclose(model.theta_, rates, 5e-3)


def test_a_scheme_adds_to_other_bases_and_counts_time_from_zero():
    late = x + 2
    y = amounts(CHAIN[:2], [1, 0.3], late)[:, 1] + 0.01 * late
    model = CRVarProRegressor(Kinetics(["A -> B", "B ->"]) + Polynomial()).fit(late, y)
    assert_allclose(
        [*model.theta_["rate"], *model.coef_[:2]], [1, 0.3, 0, 1], atol=1e-6
    )


def test_a_branching_ratio_that_free_spectra_hide_is_named():
    Y = np.random.default_rng(0).normal(np.exp(-x[:, None] / [1, 2]), 0.01)
    with pytest.warns(IdentifiabilityWarning, match=r"rate\[0\], rate\[1\]"):
        CRVarProRegressor(Kinetics(["A -> B", "A ->", "B ->"])).fit(x, Y)


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        *(
            (Kinetics([step]), "cannot be read")
            for step in (
                "A",
                "-> A",
                "A -> A",
                "A <-> B",
                "A + B -> C",
                "A+B -> C",
                "A->B->C",
                3,
            )
        ),
        (Kinetics("A -> B"), "must be a list"),
        (Kinetics([]), "must be a list"),
        (Kinetics(["A -> B", "A->B"]), "twice"),
        (Kinetics(["A -> B", "b ->"]), "No step leads from A, which starts at 1, to b"),
        (Kinetics(["A -> B"], period=5), "must decay"),
        (Kinetics(["A ->"], irf="flat"), "irf must be"),
    ],
)
def test_a_scheme_that_cannot_be_read_is_refused(basis, message):
    with pytest.raises(ValueError, match=message):
        CRVarProRegressor(basis).fit(x, x)


def test_species_may_have_charges_and_stars():
    steps = ["1P*->P700+", "P700+ -> A0-", "A0- ->"]
    assert Kinetics(steps).species == ["1P*", "P700+", "A0-"]
