"""Curve fits that between them take every route through the solvers."""

import numpy as np
import torch
from sklearn.base import clone

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Box, Exponentials, LorentzianPeaks, Tie

X = np.linspace(0, 10, 40)[:, None]


def decays(n):
    rng = np.random.default_rng(0)
    fast, slow = (np.exp(-X / rng.uniform(*ends, n)) for ends in ((0.4, 0.6), (3, 4)))
    return 5 * fast + 2 * slow + 0.02 * rng.normal(size=fast.shape)


def with_gaps(n):
    Y = decays(n)
    return np.ma.array(Y, mask=np.random.default_rng(1).random(Y.shape) < 0.1)


def counts(n):
    return np.random.default_rng(0).poisson(200 * decays(n).clip(min=0))


def peaks(n):
    means = 99 * np.exp(-X / np.linspace(1, 2, n))
    means += 99 / (1 + (X - np.linspace(5, 7, n)) ** 2)
    return np.random.default_rng(0).poisson(means)


def own_decays(X, lifetimes):
    return torch.exp(-X / lifetimes)


def _map(basis=None, **params):
    return CRVarProRegressor(basis or Exponentials(2), share_theta=False, **params)


CASES = {
    "map": (_map(), decays),
    "map, positive": (_map(positive=True), decays),
    "map, Poisson and positive": (_map(noise="poisson", positive=True), counts),
    "map, bounds and gaps": (_map(constraint=Box(0.1, 9), alpha=1e-6), with_gaps),
    "map, tied": (_map(tied={"coef[0]": Tie("coef[1]", factor=2.5)}), decays),
    "map, tied and positive": (
        _map(tied={"coef[0]": Tie("coef[1]", factor=2.5)}, positive=True),
        decays,
    ),
    "map, a function": (_map(own_decays, theta0=[0.3, 2.0]), decays),
    "map, searched peaks": (
        _map(Exponentials() + LorentzianPeaks(), noise="poisson", positive=True),
        peaks,
    ),
    "linked": (CRVarProRegressor(Exponentials(2), share_theta=["lifetime[0]"]), decays),
    "global, Poisson": (CRVarProRegressor(Exponentials(2), noise="poisson"), counts),
    "global, an equality": (
        CRVarProRegressor(
            Exponentials(2), positive=True, coef_constraint=([[1, 1]], [7])
        ),
        decays,
    ),
}


def fit_curves(name, n_curves, device):
    model, data = CASES[name]
    return clone(model).set_params(device=device).fit(X, data(n_curves))


def assert_same_curves(model, expected):
    np.testing.assert_array_equal(model.converged_, expected.converged_)
    for name, values in expected.params_.items():
        errors = expected.params_stderr_[name]
        np.testing.assert_allclose(model.params_stderr_[name], errors, rtol=1e-3)
        assert np.all(abs(model.params_[name] - values) <= 1e-2 * np.nan_to_num(errors))
