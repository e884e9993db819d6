import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from sklearn.linear_model import Ridge, RidgeCV
from torch import nn

from sklearn_rep import D2Isotropic, PMHRobustRegressor
from sklearn_rep._core import Random
from sklearn_rep.pmh import cap_penalty, drift, jacobian_penalty, water_filling
from sklearn_rep.pmh._data._targets import Targets
from sklearn_rep.pmh._training._nuisance import Nuisance
from sklearn_rep.pmh._training._objective import Directions

WHITE = hadamard(8)[:, 1:4].astype(float)
L, V = np.array([4, 1, 0.25]), np.array([1, 2, 0.5])


def linear_drift(mu, strength):
    model = PMHRobustRegressor(
        np.diag(mu), strength=strength, encoder="linear", alpha=0
    )
    model.fit(WHITE, WHITE @ V)
    assert_allclose(model.coef_, V / (1 + 2 * strength * np.array(mu)), atol=1e-9)
    return drift(model, WHITE, np.diag(L), linearized=True)


def test_drift_falls_like_the_inverse_square_when_the_range_is_covered():
    ratio = linear_drift([1, 1, 1], 1e3) / linear_drift([1, 1, 1], 1e4)
    assert ratio == pytest.approx(100, rel=1e-2)


def test_drift_stops_at_the_floor_of_a_missed_direction():
    assert linear_drift([1, 0, 1], 1e4) == pytest.approx(L[1] * V[1] ** 2, rel=1e-6)


def test_a_network_follows_the_same_law_and_has_the_same_floor():
    X = np.random.default_rng(0).normal(size=(256, 3))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * 16

    def network_drift(mu, strength):
        # ReLU layers can hide a slope between the rows, where no Jacobian sees it.
        with torch.random.fork_rng():
            torch.manual_seed(0)
            encoder = nn.Sequential(nn.Linear(3, 8), nn.Tanh())
        model = PMHRobustRegressor(
            np.diag(mu),
            strength=strength,
            encoder=encoder,
            max_epochs=300,
            batch_size=256,
            learning_rate=0.02,
            early_stopping=False,
            random_state=0,
        )
        return drift(model.fit(X, X @ V), X, np.diag(L), linearized=True)

    for s in (2, 20):
        expected = (L * V**2).sum() / (1 + 2 * s) ** 2
        assert network_drift([1, 1, 1], s) == pytest.approx(expected, rel=0.3)
    assert network_drift([1, 0, 1], 20) == pytest.approx(L[1] * V[1] ** 2, rel=0.15)


@pytest.mark.parametrize(
    ("strength", "mu", "least"),
    [(1, [0.5, 0.5, 0], 2.0625), (10, [0.461111, 0.461111, 0.077778], 0.08612949)],
)
def test_water_filling_values(strength, mu, least):
    allocation = water_filling(L, V, strength=strength)
    assert_allclose(allocation, mu, atol=1e-6)
    assert linear_drift(allocation, strength) == pytest.approx(least, rel=1e-6)


@given(st.integers(0, 999), st.floats(0.01, 100))
def test_no_allocation_beats_water_filling(seed, strength):
    rng = np.random.default_rng(seed)
    variance, v = rng.exponential(size=4), rng.normal(size=4)
    best = water_filling(variance, v, strength=strength, budget=2)
    others = 0.9 * best + 0.2 * rng.dirichlet(np.ones(4), 50)
    drifts = (
        variance * v**2 / (1 + 2 * strength * np.vstack([best, others])) ** 2
    ).sum(1)
    assert best.min() >= 0
    assert best.sum() == pytest.approx(2)
    assert drifts.argmin() == 0


@pytest.mark.parametrize("shape", [(40, 5), (12, 30)])
def test_closed_form_is_ridge_on_rows_that_stand_for_sigma(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 3, shape), rng.normal(9, 4, (shape[0], 2))
    factor = rng.normal(size=(2, shape[1]))
    model = PMHRobustRegressor(factor.T @ factor, encoder="linear", alpha=2.0).fit(X, y)
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(2 * len(X)) * factor])
    targets = np.vstack([y - y.mean(axis=0), np.zeros((2, 2))])
    assert_allclose(model.coef_, Ridge(2, fit_intercept=False).fit(rows, targets).coef_)
    assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_)


def test_automatic_alpha_is_that_of_leave_one_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 10))
    y = X[:, :2] + rng.normal(0, [0.1, 1], (30, 2))
    model = PMHRobustRegressor(strength=0, encoder="linear", input_scaling="shared")
    model.fit(X, y)
    alphas = 30 * X.var(axis=0).mean() * np.logspace(-10, 3, 53)
    assert_allclose(
        model.alpha_, RidgeCV(alphas, alpha_per_target=True).fit(X, y).alpha_
    )


def test_a_repeat_does_not_vouch_for_its_own_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 20))
    y, group = X[:, 0] + rng.normal(size=30), np.tile(np.arange(30), 2)
    model = PMHRobustRegressor(D2Isotropic(0), encoder="linear")
    once = model.fit(X, y).coef_
    assert_allclose(model.fit(X[group], y[group], sample_group=group).coef_, once)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def forward(self, x):
        return x + self.inner(x.mul_(2)).sin()


MODELS = {
    "mlp": lambda: [nn.Linear(4, 6), nn.ReLU(inplace=True), nn.Linear(6, 3)],
    "cnn": lambda: [nn.Unflatten(1, (1, 2, 2)), nn.Conv2d(1, 3, 2), nn.Flatten()],
    "module": lambda: [nn.Linear(4, 4), Residual(), nn.GELU(), nn.Linear(4, 3)],
}


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_penalty_and_gradient_equal_those_of_an_explicit_jacobian(name, center):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = nn.Sequential(*MODELS[name]()).double()
        x, factor = torch.randn(5, 4).double(), torch.randn(2, 4).double()
    expected = 0
    for row in x:
        J = torch.autograd.functional.jacobian(
            lambda z: model(z[None])[0], row, create_graph=True
        )
        J = J - center * J.mean(dim=0)
        expected = expected + torch.trace(J.T @ J @ factor.T @ factor) / (5 * 3)
    penalty = sum(
        jacobian_penalty(model, x, f.expand(5, 4), center=center) for f in factor
    )
    torch.testing.assert_close(penalty, expected)
    weight = next(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(penalty, weight), torch.autograd.grad(expected, weight)
    )


def test_the_cap_binds_and_keeps_the_gradient():
    w = torch.tensor(3.0, requires_grad=True)
    capped = cap_penalty(w**2, torch.tensor(2.0), cap=0.5)
    assert capped.item() == pytest.approx(1)
    assert torch.autograd.grad(capped, w)[0].item() == pytest.approx(6 / 9)
    assert cap_penalty(w**2, torch.tensor(99.0), cap=0.5).item() == 9


def test_training_directions_have_the_second_moment_sigma():
    factor, x = np.array([[1.0, 2, 0], [0, 1, 1]]), torch.zeros(50, 3)
    directions = Directions(Nuisance(factor, 0.5), 50, Random(0))
    layer = nn.Linear(3, 3).requires_grad_(False)
    layer.weight.copy_(torch.eye(3))
    for draw in (directions, lambda x: directions.after(layer, x)[1]):
        for batch in (x, x[:2]):  # more rows than Sigma's rank, and no more
            n = torch.cat([draw(batch) for _ in range(25_000 // len(batch) // 3)])
            assert_allclose(
                n.T @ n / len(n), factor.T @ factor + np.eye(3) / 2, atol=0.15
            )


def test_controls_keep_the_trace_and_the_wrong_one_is_isotropic_on_average():
    rng = np.random.default_rng(0)
    matched = Nuisance(np.eye(4)[:2] * 3)
    wrong = [matched.wrong_control(rng) for _ in range(500)]
    signal = matched.signal_control(np.eye(4)[2:], Targets.of(np.array([0, 1])))
    isotropic = matched.isotropic_control()
    assert_allclose([c.trace for c in (wrong[0], signal, isotropic)], 18)
    assert_allclose(np.abs(signal.factor), [[0, 0, 3, 3]], atol=1e-12)
    mean = np.mean([c.factor.T @ c.factor for c in wrong], axis=0)
    assert_allclose(mean, isotropic.white * np.eye(4), atol=0.4)
