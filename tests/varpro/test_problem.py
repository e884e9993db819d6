"""The reduced problem against finite differences and naive solutions."""

from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize

from sklearn_rep.varpro import reduced_loss
from sklearn_rep.varpro._problem._jacobian import linearise
from sklearn_rep.varpro._problem._linear import QRSolution, Rules
from sklearn_rep.varpro._problem._reduced import Problem

THETA = torch.tensor([0.7, 1.9, 0.3], dtype=torch.float64)
SUM_IS_ONE = torch.ones(1, 4).double(), torch.ones(1).double()
RULES = {
    "plain": Rules(),
    "ridge": Rules(0.3, intercept=True),
    "positive": Rules(0.1, intercept=True, positive=True),
    "affine": Rules(intercept=True, equality=SUM_IS_ONE),
    "simplex": Rules(positive=True, equality=SUM_IS_ONE),
}


def make_problem(rules, n_weights=0, n_rows=14, n_targets=7, n_basis=4, **options):
    rng = np.random.default_rng(0)
    x, mix = (
        torch.tensor(rng.normal(size=(n_rows, 3))),
        torch.tensor(rng.normal(size=(3, n_basis))),
    )
    return Problem(
        lambda theta: torch.sin((x * theta) @ mix),
        torch.tensor(rng.normal(size=(n_rows, n_targets))),
        rules,
        **{"offset": lambda theta: torch.cos(x @ theta)} | options,
        root=torch.tensor(rng.uniform(0.5, 2, (n_rows, n_weights)))
        if n_weights
        else None,
    )


def differences(function):
    steps = 1e-6 * torch.eye(3).double()
    return np.stack(
        [(function(THETA + h) - function(THETA - h)) / 2e-6 for h in steps], -1
    )


def assert_gradient(problem):
    expected = differences(lambda theta: problem.evaluate(theta).loss)
    assert_allclose(problem.gradient(problem.evaluate(THETA)), expected, rtol=1e-5)


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("n_weights", [0, 1, 7])
@pytest.mark.parametrize("n_lower", [None, 9])
def test_gradient_matches_finite_differences(rules, n_weights, n_lower):
    assert_gradient(make_problem(rules, n_weights, n_lower=n_lower, decay=0.2))


@pytest.mark.parametrize(
    ("n_basis", "n_lower", "intercept"),
    list(product([4, 30], [None, 9], [False, True])),
)
def test_cholesky_agrees_with_qr_in_primal_and_dual(n_basis, n_lower, intercept):
    quick, precise = (
        make_problem(
            Rules(0.3, intercept), 1, n_basis=n_basis, n_lower=n_lower, precise=flag
        )
        for flag in (False, True)
    )
    assert_allclose(
        *(p.evaluate(THETA).solution.coef for p in (quick, precise)), atol=1e-9
    )
    assert_gradient(quick)


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize(("n_weights", "n_targets"), [(0, 1), (1, 7), (7, 7)])
def test_jacobian_factor_matches_finite_differences(rules, n_weights, n_targets):
    problem = make_problem(rules, n_weights, n_targets=n_targets)
    J = differences(
        lambda theta: problem.evaluate(theta).solution.full_residual.numpy().ravel()
    )
    model = linearise(problem, problem.evaluate(THETA))
    assert_allclose(model.factor.T @ model.factor, J.T @ J, rtol=1e-5)
    assert_allclose(
        model.gradient, problem.gradient(problem.evaluate(THETA)), rtol=1e-8
    )


def test_compressed_targets_keep_loss_and_gradient():
    problem = make_problem(RULES["ridge"], 1, n_targets=40, offset=None)
    small = problem.compressed()
    assert small.Y.shape == (14, 14)
    assert_allclose(*(p.evaluate(THETA).loss for p in (problem, small)))
    assert_allclose(*(p.gradient(p.evaluate(THETA)) for p in (problem, small)))


@pytest.mark.parametrize("n_targets", [3, 100], ids=["one by one", "all supports"])
def test_nonnegative_coefficients_match_scipy(n_targets):
    rng = np.random.default_rng(0)
    A, Y = (
        np.c_[rng.normal(size=(20, 3)), np.ones(20)],
        rng.normal(size=(20, n_targets)),
    )
    solution = QRSolution(torch.tensor(A[None]), torch.tensor(Y), Rules(0, True, True))
    expected = [lsq_linear(A, y, ([0, 0, 0, -np.inf], np.inf), "bvls").x for y in Y.T]
    assert_allclose(solution.coef, expected, atol=1e-12)


@pytest.mark.parametrize("positive", [False, True])
def test_affine_coefficients_match_a_general_solver(positive):
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(20, 4)) * [1, 10, 0.3, 1], 3 * rng.normal(size=20)
    rules = Rules(positive=positive, equality=SUM_IS_ONE)
    coef = QRSolution(torch.tensor(A[None]), torch.tensor(y[:, None]), rules).coef[0]
    expected = minimize(
        lambda w: np.square(A @ w - y).mean(),
        np.full(4, 0.25),
        bounds=4 * [(0 if positive else None, None)],
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert_allclose(coef, expected.x, atol=1e-6)
    assert_allclose(coef.sum(), 1, rtol=1e-13)


@pytest.mark.parametrize("bilevel", [False, True])
def test_reduced_loss_matches_autograd_through_the_normal_equations(bilevel):
    rng = np.random.default_rng(0)
    A, Y = (
        torch.tensor(rng.normal(size=(12, 3)), requires_grad=True),
        torch.tensor(rng.normal(size=(12, 2))),
    )
    mask = (torch.arange(12) % 3 == 0) & bilevel
    w = torch.linalg.solve(
        A[~mask].T @ A[~mask] + 0.5 * torch.eye(3), A[~mask].T @ Y[~mask]
    )
    errors = (A @ w - Y).square()
    naive = (
        errors[mask].sum() if bilevel else errors.sum() + 0.5 * w.square().sum()
    ) / 2

    loss, coef = reduced_loss(
        A, Y, 0.5, fit_intercept=False, validation_mask=mask if bilevel else None
    )
    torch.testing.assert_close((loss, coef), (naive, w.T))
    torch.testing.assert_close(
        *(torch.autograd.grad(value, A) for value in (loss, naive))
    )
