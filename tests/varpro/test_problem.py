"""The reduced problem against finite differences and naive solutions."""

from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import lsq_linear, minimize

from sklearn_rep.varpro import reduced_loss
from sklearn_rep.varpro._bases._models import FunctionModel
from sklearn_rep.varpro._linear import NormalSolution, QRSolution, Rules, gram_solution
from sklearn_rep.varpro._parameters._parameters import Parameters
from sklearn_rep.varpro._parameters._ties import Ties
from sklearn_rep.varpro._problem._problem import Problem
from sklearn_rep.varpro._result._result import result_of
from sklearn_rep.varpro._solvers import GaussNewton

THETA = torch.tensor([[0.7, 1.9, 0.3]], dtype=torch.float64)
SUM_IS_ONE = torch.ones(1, 4).double(), torch.ones(1).double()
RULES = {
    "plain": Rules(),
    "ridge": Rules(0.3, intercept=True),
    "positive": Rules(0.1, intercept=True, positive=True),
    "affine": Rules(intercept=True, equality=SUM_IS_ONE),
    "simplex": Rules(positive=True, equality=SUM_IS_ONE),
}


def model(function, **options):
    return FunctionModel(lambda theta: function(theta[0])[None], **options)


def make_problem(
    rules, n_weights=0, n_targets=7, n_basis=4, n_lower=None, offset=True, **options
):
    rng = np.random.default_rng(0)
    x, mix, Y = (
        torch.tensor(rng.normal(size=shape))
        for shape in ((14, 3), (3, n_basis), (1, n_targets, 14))
    )
    root = torch.tensor(rng.uniform(0.5, 2, (1, n_weights, 14))) if n_weights else None
    if n_lower:
        root = torch.ones(1, 1, 14).double() if root is None else root
        is_lower = torch.arange(14) < n_lower
        root, options["upper"] = root * is_lower, root * ~is_lower
    known = model(lambda theta: torch.cos(x @ theta)[:, None]) if offset else None
    basis = model(
        lambda theta: torch.sin((x * theta) @ mix),
        intercept=rules.intercept,
        offset=known,
    )
    return Problem(basis, Y, rules, **{"linear": QRSolution} | options, root=root)


def differences(function):
    steps = 1e-6 * torch.eye(3).double()
    return np.stack(
        [(function(THETA + h) - function(THETA - h)) / 2e-6 for h in steps], -1
    )


def assert_gradient(problem):
    expected = differences(lambda theta: problem.loss(problem.evaluate(theta))[0])
    assert_allclose(problem.gradient(problem.evaluate(THETA))[0], expected, rtol=1e-5)


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("n_weights", [0, 1, 7])
@pytest.mark.parametrize("n_lower", [None, 9])
def test_gradient_matches_finite_differences(rules, n_weights, n_lower):
    assert_gradient(make_problem(rules, n_weights, n_lower=n_lower, decay=0.2))


@pytest.mark.parametrize(
    ("n_basis", "n_lower", "intercept", "n_weights"),
    list(product([4, 30], [None, 9], [False, True], [1, 7])),
)
def test_the_gram_matrix_agrees_with_qr_in_primal_and_dual(
    n_basis, n_lower, intercept, n_weights
):
    quick, precise = (
        make_problem(Rules(0.3, intercept), n_weights, 7, n_basis, n_lower, linear=kind)
        for kind in (gram_solution(n_basis, 14), QRSolution)
    )
    assert_allclose(*(p.evaluate(THETA).coef for p in (quick, precise)), atol=1e-9)
    assert_gradient(quick)


def naive_schur_complement(problem, point):
    """Eliminate each target's free coefficients from the joint Jacobian."""
    rules, coef = problem.rules, point.coef
    effects = differences(lambda t: problem.weigh(problem.model(t).fitted(coef)))[0]
    roots = problem.weights.sqrt().expand_as(problem.Y)[0]
    ridge = np.diag(rules.ridge(coef.shape[2]) ** 0.5)
    total = 0
    for own, root, E in zip(coef[0].numpy(), roots, effects, strict=True):
        A = np.vstack([(point.design.columns[0] * root).T, ridge])
        held = np.eye(len(own))[(own == 0) & rules.positive]
        if rules.equality:
            held = np.vstack([held, np.arange(len(own)) < 4])
        A = A @ (null_space(held) if len(held) else np.eye(len(own)))
        E = np.pad(E, [(0, len(own)), (0, 0)])
        left = E - A @ np.linalg.lstsq(A, E, rcond=None)[0]
        total = total + left.T @ left
    return total


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize(
    ("linear", "n_weights", "n_targets"),
    [
        (QRSolution, 0, 1),
        (QRSolution, 1, 7),
        (QRSolution, 7, 7),
        (NormalSolution, 1, 1),
    ],
)
def test_the_linearisation_is_the_joint_problems(rules, linear, n_weights, n_targets):
    linear = QRSolution if rules.equality else linear
    problem = make_problem(rules, n_weights, n_targets, linear=linear)
    point = problem.evaluate(THETA)
    model = problem.linearise(point)
    assert_allclose(model.normal[0], naive_schur_complement(problem, point), rtol=1e-5)
    assert_allclose(-model.pull, problem.gradient(point), rtol=1e-8)
    assert_allclose(model.squares / 2, problem.loss(point)[0])


def test_compressed_targets_keep_loss_and_gradient():
    problem = make_problem(RULES["ridge"], 1, n_targets=40, offset=False)
    small = problem.compressed()
    assert small.Y.shape == (1, 14, 14)
    assert_allclose(*(p.loss(p.evaluate(THETA)) for p in (problem, small)))
    assert_allclose(*(p.gradient(p.evaluate(THETA)) for p in (problem, small)))


@pytest.mark.parametrize("linear", [NormalSolution, QRSolution])
def test_tied_and_fixed_entries_give_the_fit_and_errors_of_the_free_vector(linear):
    x = torch.linspace(0, 10, 80).double()[:, None]

    def peaks(theta):  # two centres and two widths
        return torch.exp(-(((x - theta[:2]) / theta[2:]) ** 2))

    def whole(free):
        return torch.stack([free[0], free[0] + 3, free[1], 2 * free[1]])

    noise = torch.tensor(np.random.default_rng(0).normal(0, 0.02, 80))
    y = (peaks(whole(torch.tensor([3, 0.7]))).sum(1) + noise)[None, None]
    ties = Ties(np.array([0, 0, 2, 2]), np.array([1.0, 1, 1, 2]), 3 * np.eye(4)[1])

    def fit(function, start, parameters):
        problem = Problem(model(function), y, Rules(), linear, parameters)
        with np.errstate(all="ignore"):
            return result_of(problem, GaussNewton().run(problem, start[None]), True)

    start = torch.tensor([3.3, 0.5]).double()
    for is_fixed in (False, True):
        values = start.where(torch.tensor([False, is_fixed]), torch.nan)
        tied = fit(
            peaks,
            whole(start),
            Parameters(ties=ties).fixed_at(
                whole(values) * torch.tensor([1, 1, 1, torch.nan])
            ),
        )
        free = fit(lambda t: peaks(whole(t)), start, Parameters().fixed_at(values))
        assert_allclose(tied.theta[0], whole(torch.tensor(free.theta[0])))
        assert_allclose(
            tied.errors.theta_error[0],
            free.errors.theta_error[0].repeat(2) * [1, 1, 1, 2],
        )
        assert_allclose(tied.errors.coef_error, free.errors.coef_error)
        assert tied.goodness.n_fitted == free.goodness.n_fitted == 4 - is_fixed


@pytest.mark.parametrize("gap", [1, 1e-9], ids=["pivoting", "nearly dependent"])
def test_nonnegative_coefficients_match_scipy(gap):
    rng = np.random.default_rng(0)
    A, Y = np.c_[rng.normal(size=(20, 3)), np.ones(20)], rng.normal(size=(50, 20))
    A[:, 1] = A[:, 0] + gap * A[:, 1]
    rules = Rules(0, True, True)
    coef = QRSolution(torch.tensor(A.T[None]), torch.tensor(Y[None]), None, rules).coef
    expected = [lsq_linear(A, y, ([0, 0, 0, -np.inf], np.inf), "bvls").x for y in Y]
    assert coef[0, :, :3].min() == 0
    assert_allclose(
        coef[0].numpy() @ A.T, expected @ A.T, atol=1e-12 if gap == 1 else 1e-8
    )


@pytest.mark.parametrize("positive", [False, True])
def test_affine_coefficients_match_a_general_solver(positive):
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(20, 4)) * [1, 10, 0.3, 1], 3 * rng.normal(size=20)
    rules = Rules(positive=positive, equality=SUM_IS_ONE)
    coef = QRSolution(
        torch.tensor(A.T[None]), torch.tensor(y[None, None]), None, rules
    ).coef[0, 0]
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
