"""Probabilities, class weights and prediction intervals, with every kind of basis."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import t
from sklearn.datasets import make_blobs
from torch import nn

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Exponentials, Polynomial

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4400, 3))
FIT, NEW = slice(400), slice(400, None)
CHANCE = expit(3 * np.sin(3 * X[:, 0]) + X[:, 1])
LABELS = RNG.random(len(X)) < CHANCE


def network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 30), nn.Tanh())


def wave(X, theta):
    return torch.stack([torch.sin(theta[0] * X[:, 0]), X[:, 1]], 1)


def is_inside(y, ends):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


BASES = {
    "kernel": {},
    "hidden layer": {"n_hidden": 20},
    "function": {"basis": wave, "theta0": [2.5]},
    "module": {"basis": network(), "alpha": 1e-4},
}


@pytest.mark.parametrize("params", BASES.values(), ids=BASES)
def test_probabilities_are_calibrated_and_agree_with_predict(params):
    model = CRVarProClassifier(random_state=0, **params).fit(X[FIT], LABELS[FIT])
    found = model.predict_proba(X[NEW])
    assert_array_equal(found.argmax(axis=1), model.predict(X[NEW]))
    assert abs(found.max(axis=1).mean() - model.score(X[NEW], LABELS[NEW])) < 0.06
    if "basis" not in params:
        assert np.abs(found[:, 1] - CHANCE[NEW]).mean() < 0.07


def test_many_classes_are_calibrated():
    A, labels = make_blobs(2500, 6, centers=40, cluster_std=3, random_state=0)
    model = CRVarProClassifier(random_state=0).fit(A[:500], labels[:500])
    sure = model.predict_proba(A[500:]).max(axis=1).mean()
    assert abs(sure - model.score(A[500:], labels[500:])) < 0.05


def test_class_weight_is_a_weight_on_the_rows_of_the_class():
    rare = RNG.random(len(X)) < expit(3 * X[:, 0] - 3)
    balanced, weighted, plain = (
        CRVarProClassifier(class_weight=kind, random_state=0).fit(X[FIT], rare[FIT], w)
        for kind, w in (
            ("balanced", None),
            (None, 200 / np.bincount(rare[FIT])[rare[FIT].astype(int)]),
            (None, None),
        )
    )
    assert_allclose(balanced.predict_proba(X), weighted.predict_proba(X), atol=1e-4)
    assert balanced.predict(X[rare]).mean() > 0.7 > 0.4 > plain.predict(X[rare]).mean()


@pytest.mark.parametrize("weights", [{0: -1, 1: 1}, {0: 0, 1: 0}, {0: np.nan, 1: 1}])
def test_senseless_class_weights_are_refused(weights):
    with pytest.raises(ValueError, match="class_weight"):
        CRVarProClassifier(class_weight=weights).fit(X[FIT], LABELS[FIT].astype(int))


def test_intervals_follow_uneven_and_skewed_noise():
    rng = np.random.default_rng(0)
    y = np.sin(3 * X[:, 0]) + np.exp(1.5 * X[:, 2]) * (
        rng.exponential(0.3, len(X)) - 0.3
    )
    model = CRVarProRegressor(random_state=0).fit(X[:700], y[:700])
    A, b = X[700:], y[700:]
    ends, fitted = model.predict_interval(A), model.predict(A)
    for half in (A[:, 2] < 0, A[:, 2] > 0):
        assert is_inside(b, ends)[half].mean() == pytest.approx(0.9, abs=0.05)
    assert np.mean(b > ends[:, 1]) == pytest.approx(0.05, abs=0.025)
    assert np.mean(ends[:, 1] - fitted) > 1.3 * np.mean(fitted - ends[:, 0])
    assert is_inside(b, model.predict_interval(A, 0.5)).mean() == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize("name", BASES)
def test_each_target_gets_intervals_that_cover(name):
    noise = np.random.default_rng(0).normal(0, 0.3, (len(X), 2))
    Y = np.sin(3 * X[:, :1]) * [1, 2] + noise
    params = BASES[name] | ({"alpha": 1.0} if name == "module" else {})
    model = CRVarProRegressor(random_state=0, **params).fit(X[FIT], Y[FIT])
    ends = model.predict_interval(X[NEW])
    assert ends.shape == (4000, 2, 2)
    assert_allclose(is_inside(Y[NEW], ends).mean(axis=0), 0.9, atol=0.06)


def test_many_targets_of_a_module_get_intervals_from_their_own_noise():
    rng = np.random.default_rng(0)
    Y = rng.normal(X @ rng.normal(size=(3, 40)), np.geomspace(0.3, 3, 40))
    model = CRVarProRegressor(network(), alpha=0.1, random_state=0).fit(X[FIT], Y[FIT])
    covered = is_inside(Y[NEW], model.predict_interval(X[NEW])).mean(axis=0)
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
    # theta fits some of the noise of the noisiest targets, which the manual says.
    assert 0.8 < covered.min() < covered.max() < 0.95


def test_a_lines_interval_is_the_textbooks():
    x, y = X[:12, :1], X[:12, 0] + X[:12, 1] / 5
    model = CRVarProRegressor(Polynomial(1)).fit(x, y)
    variance = np.square(y - model.predict(x)).sum() / 10
    leverage = 1 / 12 + (2 - x.mean()) ** 2 / np.square(x - x.mean()).sum()
    half = t.ppf(0.975, 10) * np.sqrt(variance * (1 + leverage))
    expected = model.predict([[2.0]]) + np.array([-half, half])
    assert_allclose(model.predict_interval([[2.0]], 0.95)[0], expected)


@pytest.mark.parametrize("noise", ["poisson", "known", "constant"])
def test_the_curves_of_a_map_get_intervals_from_their_own_noise(noise):
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 1000)[:, None]
    mean, sigma = 300 * np.exp(-x / [1, 2]) + 30, np.array([1.0, 9.0])
    draw = rng.poisson if noise == "poisson" else lambda m: rng.normal(m, sigma)
    weights = np.broadcast_to(sigma**-2, mean.shape) if noise == "known" else None
    model = CRVarProRegressor(Exponentials(), noise=noise, share_theta=False)
    ends = model.fit(x, draw(mean), weights).predict_interval(x)
    assert_allclose(is_inside(draw(mean), ends).mean(axis=0), 0.9, atol=0.04)


@pytest.mark.parametrize("coverage", [0, 1, 90])
def test_a_coverage_must_be_a_share(coverage):
    model = CRVarProRegressor(Polynomial(1)).fit(X[:9, :1], X[:9, 1])
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X[:9, :1], coverage)
